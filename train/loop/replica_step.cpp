// A replica's training step.

#include <ramet/core/check.h>
#include <ramet/core/fusion/scope.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/varying_sizes.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/loop/ema.h>
#include <ramet/train/loop/part_sums.h>
#include <ramet/train/loop/replica.h>
#include <ramet/train/metrics/outputs.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// Each micro-batch's backward starts from this, so that the gradients add up to those of the batch's mean.
Tensor gradient_of_mean(const Tensor& weight) { return where(weight > 0, reciprocal(weight), 0); }

}  // namespace

class Replica::Step final : public TrainingStep {
 public:
  Step(Replica& replica, const data::Batch& share, int64_t batch_size, int64_t number)
      : replica_(replica), share_(share), batch_size_(batch_size), number_(number) {}

  const TaskParts& parts() const override { return replica_.training_parts_; }

  void update_model() override {
    if (replica_.gathering_ != nullptr) return run(replica_.update_groups_.front(), {});
    const Task& task = replica_.experiment_.task();
    run(replica_.update_groups_.front(), [&task](const TaskParts& parts, const data::Batch& micro_batch) {
      return task.forward(parts, micro_batch);
    });
  }

  void update(std::string_view module, const Objective& objective) override {
    const auto group = std::ranges::find(replica_.update_groups_, module, &UpdateGroup::name);
    RAMET_CHECK(!module.empty() && group != replica_.update_groups_.end(),
                "the task updates \"{}\", but has made no such module with an optimizer of its own", module);
    RAMET_CHECK(objective != nullptr, "the task's update of \"{}\" has no objective", module);
    run(*group, objective);
  }

  Tensor sum(const std::function<Tensor(const TaskParts&, const data::Batch&)>& term) override {
    const NoGradGuard no_grad;
    const uint64_t seed = derive_key(replica_.seed_, ++updates_);
    const BatchPartition& partition = replica_.partition_;
    PartSum in_order(partition.parts(batch_size_), replica_.communicator_);
    Tensor total;
    for (const auto& [number, place, samples] : replica_.cut(share_, batch_size_)) {
      const KeyedRandomGuard random(replica_.random_keys(seed, number_, place));
      const AutocastGuard autocast(replica_.autocast_);
      const Tensor own = term(parts(), samples).to(kFloat64, /*copy=*/true);
      if (partition.is_virtual()) {
        in_order.set(number, own);
      } else {
        total = total.defined() ? total + own : own;
      }
    }
    constexpr std::string_view kPurpose = "the task's sum over the batch";
    if (partition.is_virtual()) {
      total = in_order.total(kPurpose);
    } else if (Communicator* group = replica_.group()) {
      group->all_reduce(total, kPurpose);
    }
    return total.to(replica_.experiment_.dtype());
  }

 private:
  void run(UpdateGroup& group, const Objective& objective) {
    // Each further update of a step draws other random numbers.
    const bool is_first = updates_++ == 0;
    const Pass pass{group, objective, batch_size_, number_,
                    is_first ? replica_.seed_ : derive_key(replica_.seed_, updates_)};
    const WriteWatch buffers(replica_.plain_buffers_);
    set_gradients_of_others(group, false);
    const bool is_virtual = replica_.partition_.is_virtual();
    const bool is_gpu = replica_.device_.is_cuda();
    const bool stays_on_cpu = is_gpu && replica_.is_packed(share_);
    const auto work = [&](const data::Batch& batch) {
      const VaryingSizesGuard varying_sizes(replica_.most_packed_tokens_);
      const Tensor weight = is_virtual ? replica_.compute_gradients_in_order(pass, batch)
                                       : replica_.compute_gradients(pass, batch);
      group.name().empty() ? replica_.meter_.add_loss({}, weight)
                           : replica_.meter_.add_mean({group.name() + "_loss", {}, weight});
    };
    if (replica_.graph_ && is_first && group.name().empty()) {
      replica_.graph_->run(share_, number_, work, stays_on_cpu);
    } else {
      // Micro-batches are views of it with or without a graph, since their alignment may decide on a kernel.
      work(is_gpu && !stays_on_cpu ? share_.to(replica_.device_) : share_);
    }
    set_gradients_of_others(group, true);
    if (const std::optional<std::string> name = buffers.first_written()) {
      warn_once("buffer",
                fmt::format("a forward writes to the buffer {}, {}; update it in the task's `step`, from "
                            "`TrainingStep::sum`",
                            *name,
                            is_virtual ? "which becomes the mean of what the virtual replicas leave in it"
                                       : "so each replica has its own, and the run depends on their number "
                                         "and does not resume exactly"));
    }
    group.step(replica_.schedule_, number_);
  }

  void set_gradients_of_others(const UpdateGroup& group, bool on) const {
    for (const UpdateGroup& other : replica_.update_groups_) {
      if (&other != &group) other.take_gradients(on);
    }
  }

  Replica& replica_;
  const data::Batch& share_;
  int64_t batch_size_;
  int64_t number_;
  uint64_t updates_ = 0;
};

void Replica::train_step(const data::Batch& share, int64_t batch_size, int64_t step) {
  const Bf16WeightCache::Guard cache(bf16_weights_);
  std::optional<NoWeightCopiesGuard> no_copies;
  if (partition_.shards_gradients()) no_copies.emplace();
  // Whatever the task draws outside its updates is the same on every replica.
  const KeyedRandomGuard random(random_keys(derive_key(seed_, "step"), step, {}));
  Step updates(*this, share, batch_size, step);
  training_parts_.step = step;
  experiment_.task().step(updates);
  if (const std::optional<std::string> name = constants_.first_written())
    fail("the step has written to {}, which is constant and so is not saved; freeze that module instead",
         *name);
  meter_.end_batch(batch_size);
  if (average_) average_->update(ema_decay(experiment_.config()["ema"], step));
}

Tensor Replica::compute_gradients(const Pass& pass, const data::Batch& share) {
  Tensor weight = batch_weight(share);
  const std::vector<Part> parts = cut(share, pass.batch_size);
  const PartObjective objective = begin(pass, parts);
  std::optional<Meter> own_meter;
  if (group() != nullptr) own_meter.emplace(device_);
  Tensor scores;
  pass.group.sum_gradients(
      partition_.parts(pass.batch_size), parts.size(), gradient_of_mean(weight), [&](size_t i) {
        Tensor sum = forward(pass, objective, parts[i], own_meter ? *own_meter : meter_);
        if (i + 1 < parts.size() || !own_meter) return sum;
        scores = own_meter->flattened();
        if (!partition_.exchange)
          communicator_.start_all_reduce(scores);  // The wait for the gradients completes it.
        return sum;
      });
  if (own_meter && partition_.exchange) communicator_.all_reduce(scores, "the scores of the batch");
  if (own_meter) meter_.add_flattened(*own_meter, scores);
  return weight;
}

Tensor Replica::compute_gradients_in_order(const Pass& pass, const data::Batch& share) {
  const std::vector<Part> parts = cut(share, pass.batch_size);
  const int64_t count = partition_.parts(pass.batch_size);
  PartSum weights(count, communicator_);
  for (const Part& part : parts)
    weights.set(part.number, experiment_.task().weight(training_parts_, part.samples));
  Tensor weight = weights.total("the weight of the batch").to(experiment_.dtype());

  const PartObjective objective = begin(pass, parts);
  const RunModules changing = modules_->part(true, std::not_fn(&RunModules::Member::is_constant));
  BufferMerge buffers(changing, count, communicator_);
  PartSum scores(count, communicator_);
  std::optional<Meter> own_meter;
  const auto end_part = [&](const Part& part) {
    buffers.end_part(part.number,
                     static_cast<double>(part.place.count) / static_cast<double>(pass.batch_size));
  };
  pass.group.sum_gradients(count, parts.size(), gradient_of_mean(weight), [&](size_t i) {
    if (i > 0) end_part(parts[i - 1]);
    Tensor sum = forward(pass, objective, parts[i], own_meter.emplace(device_));
    scores.set(parts[i].number, own_meter->flattened());
    return sum;
  });
  if (!parts.empty()) end_part(parts.back());
  buffers.finish();
  const Tensor sums = scores.total("the scores of the batch");
  // Only the first replica's meter is read, and that one always has a part.
  if (own_meter) meter_.add_flattened(*own_meter, sums);
  return weight;
}

Replica::PartObjective Replica::begin(const Pass& pass, const std::vector<Part>& parts) {
  if (!pass.objective) return gather_batch(pass, parts);
  return [&](const Part& part) { return pass.objective(training_parts_, part.samples); };
}

Tensor Replica::forward(const Pass& pass, const PartObjective& objective, const Part& part, Meter& meter) {
  const TaskResult result = [&] {
    const KeyedRandomGuard random(random_keys(pass.seed, pass.step, part.place));
    const AutocastGuard autocast(autocast_);
    return fusion::fused_if(fuses_, [&] { return objective(part); });
  }();
  RAMET_CHECK(result.loss_sum.defined() && result.loss_sum.numel() == 1,
              "the task's loss_sum must be one value");
  const std::string& module = pass.group.name();
  module.empty() ? meter.add_loss(result.loss_sum, {})
                 : meter.add_mean({module + "_loss", result.loss_sum, {}});
  for (const Mean& mean : result.means) meter.add_mean(mean);
  if (!module.empty()) return result.loss_sum;
  if (device_.is_meta()) check_result(result, experiment_);

  const NoGradGuard no_grad;
  std::optional<std::pair<size_t, MetricInput>> rows;  // Of the last output that a metric has looked at.
  for (const auto& [name, index, metric, capturable, options] : metrics()) {
    if (!metric.in_training || (index == 0 && result.head)) continue;
    const Output& output = experiment_.outputs()[index];
    if (!rows || rows->first != index)
      rows.emplace(index,
                   all_rows(output, output_of(result, index), target_of(output, part.samples.to(device_))));
    meter.add_terms(name, metric.terms(rows->second));
  }
  return result.loss_sum;
}

Tensor Replica::batch_weight(const data::Batch& share) {
  const Tensor own = experiment_.task().weight(training_parts_, share).to(device_);
  if (group() == nullptr) return own.to(experiment_.dtype());
  const Tensor total = own.to(kFloat64, /*copy=*/true);
  communicator_.start_all_reduce(total);
  communicator_.wait("the weight of the batch");
  return total.to(experiment_.dtype());
}

}  // namespace ramet::train
