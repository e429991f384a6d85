// A replica's work for a `GatheringTask`. Training follows GradCache (Gao et al., 2021): the gradient of the
// whole batch's loss is taken as far as the features, and each part's backward goes on from its rows of that.

#include <ramet/core/distributed/packing.h>
#include <ramet/core/fusion/scope.h>
#include <ramet/core/ops.h>
#include <ramet/train/loop/replica.h>

namespace ramet::train {
namespace {

/// The scores of all pairs of a large batch would not fit in memory.
constexpr int64_t kRowsScoredAtOnce = 256;

/// Collects one replica's parts of some samples.
class Gatherer {
 public:
  Gatherer(const GatheringTask& task, int64_t samples, const TensorOptions& options) : task_(task) {
    Dims sizes = task.feature_shape();
    sizes.insert(0, samples);
    features_ = zeros(sizes, options);
  }

  /// Returns the part's features, with their graph.
  Tensor add(const TaskParts& parts, const data::Batch& samples, int64_t first, bool fuses = false) {
    Tensor own = fusion::fused_if(fuses, [&] { return task_.features(parts, samples); });
    // A copy would keep the sign of a zero, which the sum over replicas loses.
    features_.narrow(0, first, samples.size()).add_(own.detach());
    const std::vector<uint64_t> keys = task_.keys(samples);
    keys_ += distributed::pack(first) + distributed::pack_text({reinterpret_cast<const char*>(keys.data()),
                                                                keys.size() * sizeof(uint64_t)});
    return own;
  }

  /// All replicas call it, also those without a part, and get the same bits.
  Gathered finish(Communicator& replicas) const {
    Gathered all{features_, std::vector<uint64_t>(features_.size(0) * task_.keys_of_sample())};
    for (const std::string& message : replicas.exchange(keys_, "the keys of the samples")) {
      for (std::string_view rest = message; !rest.empty();) {
        uint64_t* place = all.keys.data() + distributed::take<int64_t>(rest) * task_.keys_of_sample();
        const std::string_view bytes = distributed::take_text(rest);
        bytes.copy(reinterpret_cast<char*>(place), bytes.size());
      }
    }
    // Only one replica has anything but 0 in a row, so this sum is exact in any order.
    replicas.all_reduce(features_, "the features of the samples");
    return all;
  }

 private:
  const GatheringTask& task_;
  Tensor features_;
  std::string keys_;
};

/// Of the batch's summed loss. Every replica computes all of it, in the same order: that is little beside
/// the model's work, and leaves nothing to add up between them.
Tensor gradient_of_features(const GatheringTask& task, const TaskParts& parts, Gathered batch) {
  batch.features = batch.features.detach().set_requires_grad();
  const int64_t size = batch.features.size(0);
  if (size == 0) return batch.features.detach();
  const GatheringTask::Scorer score = task.scorer(parts, batch);
  for (int64_t first = 0; first < size; first += kRowsScoredAtOnce)
    score({first, std::min(kRowsScoredAtOnce, size - first)}, {0, size}).loss_sum.backward();
  return batch.features.grad();
}

}  // namespace

Replica::PartObjective Replica::gather_batch(const Pass& pass, const std::vector<Part>& parts) {
  Gatherer gatherer(*gathering_, pass.batch_size, training_parts_.options);
  // The first part goes last and keeps its graph, so a replica with one part runs the model once. The others
  // record theirs too, since a forward without one might round otherwise.
  Tensor kept;
  for (size_t i = parts.size(); i-- > 0;) {
    kept = {};
    const KeyedRandomGuard random(random_keys(pass.seed, pass.step, parts[i].place));
    const AutocastGuard autocast(autocast_);
    kept = gatherer.add(training_parts_, parts[i].samples, parts[i].place.first, fuses_);
  }
  const Gathered batch = gatherer.finish(communicator_);
  return [this, kept, whole = data::Range{0, pass.batch_size},
          gradient = gradient_of_features(*gathering_, training_parts_, batch),
          score = gathering_->scorer(training_parts_, batch)](const Part& part) mutable {
    const auto features = [&] { return gathering_->features(training_parts_, part.samples); };
    const Tensor own = kept.defined() ? std::exchange(kept, {}) : fusion::fused_if(fuses_, features);
    const AutocastGuard full_precision(false);
    TaskResult result = score(part.place, whole);
    // This adds nothing to the loss, and leads backward into the model.
    const Tensor link = (own * gradient.narrow(0, part.place.first, part.place.count)).sum();
    result.loss_sum = result.loss_sum + (link - link.detach());
    return result;
  };
}

GatheringTask::Scorer Replica::gather_validation(const TaskParts& parts, const NextShare& next_share) {
  const data::Sampler sampler = experiment_.validation_sampler();
  Gatherer gatherer(*gathering_, sampler.dataset_size(), parts.options);
  data::Loader loader = experiment_.validation_loader(partition_, device_);
  int64_t samples_before = 0;
  for (int64_t step = 0; const std::optional<data::Batch> share = next_share(loader); ++step) {
    for (const auto& [number, place, samples] : cut(*share, sampler.batch_size(step))) {
      const KeyedRandomGuard random(random_keys(seed_, step, place));
      const AutocastGuard autocast(autocast_);
      gatherer.add(parts, samples, samples_before + place.first);
    }
    samples_before += sampler.batch_size(step);
  }
  // A replica that was cut short comes here too, so that the others do not wait for it.
  return gathering_->scorer(parts, gatherer.finish(communicator_));
}

}  // namespace ramet::train
