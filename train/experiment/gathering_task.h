#pragma once

#include <ramet/train/task.h>

namespace ramet::train {

/// What every replica knows of some samples, whichever of them has encoded each.
struct Gathered {
  /// [samples, ...], on the replica's device.
  Tensor features;
  /// As many for each sample, in their order. They stay on the host, so reading them waits for no device.
  std::vector<uint64_t> keys;
};

/// Beside `Task`, the base of a task in which a sample's loss depends on the other samples of its batch,
/// through their features. The trainer gathers those from all micro-batches and replicas, so `Task::forward`
/// is only for a dry run.
class GatheringTask {
 public:
  /// The result of the samples `rows`, which lie in `batch`. Both count among the gathered samples: those of
  /// the step's batch or, in validation, all of the data. It uses no parameter and draws no random number.
  using Scorer = std::function<TaskResult(data::Range rows, data::Range batch)>;

  virtual ~GatheringTask() = default;

  /// Of one sample.
  virtual Dims feature_shape() const = 0;
  virtual int64_t keys_of_sample() const = 0;
  /// Differentiable, and in the dtype of the weights. A step may ask twice, so it must write to no buffer.
  virtual Tensor features(const TaskParts& parts, const data::Batch& micro_batch) const = 0;
  virtual std::vector<uint64_t> keys(const data::Batch& micro_batch) const = 0;
  virtual Scorer scorer(const TaskParts& parts, const Gathered& gathered) const = 0;
};

}  // namespace ramet::train
