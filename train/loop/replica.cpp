#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/core/tensor_making.h>
#include <ramet/nn/moving_average.h>
#include <ramet/train/experiment/capture.h>
#include <ramet/train/loop/ema.h>
#include <ramet/train/loop/replica.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/run/loading.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// Hands out the micro-batches of a replica's share, one after the other.
class MicroBatches {
 public:
  MicroBatches(const data::Batch& share, Device device) : share_(share), device_(device) {}

  data::Batch next(int64_t samples) {
    NamedTensors tensors = share_.slice({std::exchange(taken_, taken_ + samples), samples}).tensors();
    for (auto& [name, tensor] : tensors) tensor = borrow_on(tensor, device_);
    return data::Batch(std::move(tensors));
  }

 private:
  const data::Batch& share_;
  Device device_;
  int64_t taken_ = 0;
};

/// What a step runs that has not promised to do the same for every batch of one shape.
std::optional<std::string> uncapturable_part(const Experiment& experiment, const MetricList& metrics) {
  const Json& config = experiment.config();
  for (const char* key : {"model", "task"}) {
    if (auto found = uncapturable_type_in(config[key])) return found;
  }
  for (const Catalog* catalog : std::initializer_list<const Catalog*>{&task_types(), &loss_types()}) {
    const Json* section = config.find(catalog->family());
    if (section != nullptr && !catalog->declaration(*section).capturable)
      return catalog->family() + " type " + (*section)["type"].string();
  }
  for (const OutputMetric& each : metrics) {
    if (each.metric.in_training && !each.capturable) return "metric " + each.name;
  }
  return experiment.task().is_capturable() ? std::nullopt
                                           : std::optional<std::string>("types in the task's modules");
}

}  // namespace

class Replica::Step final : public TrainingStep {
 public:
  Step(Replica& replica, const data::Batch& share, int64_t batch_size, int64_t number)
      : replica_(replica), share_(share), batch_size_(batch_size), number_(number) {}

  const TaskParts& parts() const override { return replica_.training_parts_; }

  void update_model() override {
    const Task& task = replica_.experiment_.task();
    run(replica_.update_groups_.front(), [&task](const TaskParts& parts, const data::Batch& micro_batch) {
      return task.forward(parts, micro_batch);
    });
  }

  void update(std::string_view module, const Objective& objective) override {
    const auto group = std::ranges::find(replica_.update_groups_, module, &UpdateGroup::name);
    RAMET_CHECK(!module.empty() && group != replica_.update_groups_.end(),
                "the task updates \"{}\", but has made no such module with an optimizer of its own", module);
    run(*group, objective);
  }

  Tensor sum(const std::function<Tensor(const TaskParts&, const data::Batch&)>& term) override {
    const NoGradGuard no_grad;
    const uint64_t seed = derive_key(replica_.seed_, ++updates_);
    MicroBatches micro_batches(share_, replica_.device_);
    Tensor total;
    for (const data::Range& place : replica_.partition_(batch_size_)) {
      const KeyedRandomGuard random(replica_.random_keys(seed, number_, place));
      const AutocastGuard autocast(replica_.autocast_);
      const Tensor own = term(parts(), micro_batches.next(place.count)).to(kFloat64, /*copy=*/true);
      total = total.defined() ? total + own : own;
    }
    if (replica_.group_ != nullptr) replica_.group_->all_reduce(total, "the task's sum over the batch");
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
    const auto work = [&](const data::Batch& batch) { replica_.compute_gradients(pass, batch); };
    if (replica_.graph_ && is_first && group.name().empty()) {
      replica_.graph_->run(share_, number_, work);
    } else {
      // Micro-batches are views of it with or without a graph, since their alignment may decide on a kernel.
      work(replica_.device_.is_cuda() ? share_.to(replica_.device_) : share_);
    }
    set_gradients_of_others(group, true);
    if (const std::optional<std::string> name = buffers.first_written()) {
      warn_once(
          "buffer",
          fmt::format("a forward writes to the buffer {}, so each replica has its own, and the run depends "
                      "on their number and "
                      "does not resume exactly; update it in the task's `step`, from `TrainingStep::sum`",
                      *name));
    }
    group.optimizer().step(replica_.schedule_, number_);
    group.optimizer().zero_grad();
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

Replica::Replica(const Experiment& experiment, Device device)
    : Replica(experiment, experiment.add_task_modules(experiment.make_model(device), device), device,
              nullptr) {}

Replica::Replica(const Experiment& experiment, std::shared_ptr<RunModules> modules,
                 Communicator& communicator)
    : Replica(experiment, std::move(modules), communicator.device(),
              communicator.size() > 1 ? &communicator : nullptr) {}

Replica::Replica(const Experiment& experiment, std::shared_ptr<RunModules> modules, Device device,
                 Communicator* group)
    : experiment_(experiment),
      device_(device),
      group_(group),
      partition_{.slices = experiment.config()["train"]["accumulation_steps"].integer(),
                 .fewest_samples = experiment.model_facts().needs_two_samples ? 2 : 1},
      modules_(std::move(modules)),
      task_modules_(modules_->by_name()),
      random_sites_(nn::random_sites(model())),
      loss_(experiment.make_loss(device)),
      training_parts_(parts_with(model(), /*training=*/true)),
      update_groups_(UpdateGroup::all_of(*modules_, experiment.config(), group)),
      schedule_(schedule_types().make(experiment.config()["schedule"], experiment.total_steps())),
      meter_(device),
      bf16_weights_(modules_->parameters()),
      constants_(constant_tensors(*modules_)),
      plain_buffers_(group != nullptr ? plain_buffers(*modules_) : NamedTensors()),
      seed_(experiment.seed()),
      base_lr_(experiment.config()["optimizer"]["lr"].number()),
      autocast_(experiment.precision() == "bf16") {
  training_parts_.total_steps = experiment.total_steps();
  // The model's modules keep the keys that their own paths give them.
  if (!task_modules_.empty()) random_sites_.merge(nn::random_sites(*modules_));
  const Json& train = experiment.config()["train"];
  if (const Json* choice = train.find("cuda_graph");
      device.is_cuda() && (choice == nullptr || choice->boolean())) {
    graph_.emplace(
        update_groups_.front().optimizer().parameters(),
        StepGraph::Options{
            .device = device,
            .seed = seed_,
            .group = group_,
            .uncapturable = choice == nullptr ? uncapturable_part(experiment, metrics()) : std::nullopt});
  }
  if (group_ == nullptr) return;
  partition_.rank = group_->rank();
  partition_.replicas = group_->size();
  if (train["sync_batch_norm"].boolean())
    sync_batch_norm_.emplace(task_modules_.empty() ? model() : *modules_, *group_);
}

TaskParts Replica::parts_with(nn::Module& model, bool training) const {
  return {model, task_modules_, loss_.get(), {experiment_.dtype(), device_}, training};
}

KeyedRandomGuard::Options Replica::random_keys(uint64_t seed, int64_t step, data::Range place) const {
  return {.seed = seed,
          .step = static_cast<uint64_t>(step),
          .first_sample = place.first,
          .samples = place.count,
          .sites = &random_sites_};
}

void Replica::keep_average(const NamedTensors& saved) {
  if (!experiment_.config().has("ema")) return;
  average_ = model().clone();
  if (!saved.empty()) load_in_pieces(*average_, saved);
  random_sites_.merge(nn::random_sites(*average_));
}

NamedTensors Replica::optimizer_state() const {
  NamedTensors state;
  for (const UpdateGroup& group : update_groups_)
    std::ranges::move(group.optimizer().state_dict(), std::back_inserter(state));
  return state;
}

void Replica::load_optimizer_state(const NamedTensors& state) {
  std::vector<NamedTensors> states(update_groups_.size());
  for (const NamedTensor& entry : state) {
    const auto owner = std::ranges::find_if(update_groups_,
                                            [&](const UpdateGroup& group) { return group.owns(entry.name); });
    states[owner == update_groups_.end() ? 0 : owner - update_groups_.begin()].push_back(entry);
  }
  for (size_t i = 0; i < states.size(); ++i) load_in_pieces(update_groups_[i].optimizer(), states[i]);
}

void Replica::train_step(const data::Batch& share, int64_t batch_size, int64_t step) {
  const Bf16WeightCache::Guard cache(bf16_weights_);
  // Whatever the task draws outside its updates is the same on every replica.
  const KeyedRandomGuard random(random_keys(derive_key(seed_, "step"), step, {}));
  Step updates(*this, share, batch_size, step);
  training_parts_.step = step;
  experiment_.task().step(updates);
  if (const std::optional<std::string> name = constants_.first_written())
    fail("the step has written to {}, which is constant and so is not saved; freeze that module instead",
         *name);
  meter_.end_batch(batch_size);
  if (average_) nn::update_moving_average(*average_, model(), ema_decay(experiment_.config()["ema"], step));
}

void Replica::compute_gradients(const Pass& pass, const data::Batch& share) {
  // Each micro-batch's backward starts from 1 / weight, so the gradients add up to those of the batch's mean.
  const Tensor weight = batch_weight(share);
  const Tensor seed_gradient = where(weight > 0, reciprocal(weight), 0);
  std::optional<Meter> own_meter;
  if (group_ != nullptr) own_meter.emplace(device_);

  const std::vector<data::Range> places = partition_(pass.batch_size);
  MicroBatches micro_batches(share, device_);
  for (const data::Range& place : places) {
    const Tensor sum = forward(pass, micro_batches.next(place.count), place, own_meter ? *own_meter : meter_);
    const bool is_last = &place == &places.back();
    const Tensor scores = is_last && own_meter ? own_meter->flattened() : Tensor();
    if (scores.defined()) group_->start_all_reduce(scores);  // The wait for the gradients completes it.
    pass.group.backward(sum, seed_gradient, is_last);
    if (scores.defined()) meter_.add_flattened(*own_meter, scores);
  }
  pass.group.name().empty() ? meter_.add_loss({}, weight)
                            : meter_.add_mean({pass.group.name() + "_loss", {}, weight});
}

Tensor Replica::forward(const Pass& pass, const data::Batch& micro_batch, data::Range place, Meter& meter) {
  const TaskResult result = [&] {
    const KeyedRandomGuard random(random_keys(pass.seed, pass.step, place));
    const AutocastGuard autocast(autocast_);
    return pass.objective(training_parts_, micro_batch);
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
      rows.emplace(index, all_rows(output, output_of(result, index), target_of(output, micro_batch)));
    meter.add_terms(name, metric.terms(rows->second));
  }
  return result.loss_sum;
}

Tensor Replica::batch_weight(const data::Batch& share) {
  const Tensor own = experiment_.task().weight(training_parts_, share).to(device_);
  if (group_ == nullptr) return own.to(experiment_.dtype());
  const Tensor total = own.to(kFloat64, /*copy=*/true);
  group_->start_all_reduce(total);
  group_->wait("the weight of the batch");
  return total.to(experiment_.dtype());
}

std::unique_ptr<ValidationTally> Replica::evaluate(const NextShare& next_share) {
  nn::Module& scored = average_ && experiment_.config()["ema"]["evaluate"].boolean() ? *average_ : model();
  RunModules others = modules_->saved_members();
  // Checkpoints hold the first replica's running statistics, so those are the ones to score.
  if (group_ != nullptr) nn::broadcast_buffers(scored, *group_);
  if (group_ != nullptr) nn::broadcast_buffers(others, *group_);
  if (graph_) graph_->release();
  const Bf16WeightCache::Guard cache(bf16_weights_);
  const nn::EvalGuard model_in_eval_mode(scored);
  const nn::EvalGuard others_in_eval_mode(others);
  const NoGradGuard no_grad;
  const Task& task = experiment_.task();
  const TaskParts parts = parts_with(scored, /*training=*/false);
  const data::Sampler sampler = experiment_.validation_sampler();
  auto tally =
      std::make_unique<ValidationTally>(experiment_.outputs(), metrics(), sampler.dataset_size(), device_);
  data::Loader loader = experiment_.validation_loader(partition_, device_);
  int64_t samples_before = 0;
  for (int64_t step = 0; const std::optional<data::Batch> share = next_share(loader); ++step) {
    MicroBatches micro_batches(*share, device_);
    for (const data::Range& place : partition_(sampler.batch_size(step))) {
      const data::Batch micro_batch = micro_batches.next(place.count);
      const KeyedRandomGuard random(random_keys(seed_, step, place));
      const AutocastGuard autocast(autocast_);
      tally->add(task.forward(parts, micro_batch), micro_batch, samples_before + place.first);
    }
    tally->end_batch(task.weight(parts, *share).to(device_), share->size());
    samples_before += sampler.batch_size(step);
  }
  return tally;
}

}  // namespace ramet::train
