#pragma once

#include <ramet/core/runtime/bf16_weight_cache.h>
#include <ramet/nn/data_parallel.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/gathering_task.h>
#include <ramet/train/loop/moving_average.h>
#include <ramet/train/loop/step_graph.h>
#include <ramet/train/loop/task_checks.h>
#include <ramet/train/loop/update_group.h>
#include <ramet/train/metrics/validation.h>

namespace ramet::train {

/// Takes the place of `loader.next()` in validation, and may end a replica's share early.
using NextShare = std::function<std::optional<data::Batch>(data::Loader& loader)>;

/// A run's modules on one device, with all that its training step needs. Training, timing and the memory
/// estimate all run this step. It belongs to the thread that made it, and `experiment` must outlive it.
class Replica {
 public:
  /// Alone, from the seed's weights. On `meta` it stands for the first of the experiment's replicas.
  Replica(const Experiment& experiment, Device device);
  /// One of a group, all of whose members make the same calls. `modules` are on the communicator's device.
  Replica(const Experiment& experiment, std::shared_ptr<RunModules> modules, Communicator& communicator);

  /// The task's updates; `step` counts from 0. `share` is what `partition()` takes from a batch of
  /// `batch_size`. It reads nothing back from the device.
  void train_step(const data::Batch& share, int64_t batch_size, int64_t step);
  /// For a lone replica, whose share is all of the batch.
  void train_step(const data::Batch& batch, int64_t step) { train_step(batch, batch.size(), step); }
  /// On its share of the validation data.
  std::unique_ptr<ValidationTally> evaluate(const NextShare& next_share = &data::Loader::next);

  /// From now on keeps a moving average of the model, if the config asks for one. It starts from `saved`,
  /// or if that is empty from the model.
  void keep_average(const NamedTensors& saved = {});
  // All replicas call these two.

  /// Empty without an average.
  SplitState average_state() const { return average_ ? average_->state() : SplitState(); }
  /// Of all optimizers.
  SplitState optimizer_state();
  void load_optimizer_state(const NamedTensors& state);

  nn::Module& model() { return modules_->model(); }
  const RunModules& modules() const { return *modules_; }
  const BatchPartition& partition() const { return partition_; }
  /// Of the model's parameters that are in no group.
  double learning_rate(int64_t step) const { return schedule_(base_lr_, step); }
  /// Where `train_step` adds up the scores of the whole group.
  Meter& meter() { return meter_; }
  bool has_several_optimizers() const { return update_groups_.size() > 1; }
  /// Of the gradients that it holds together.
  int64_t gradient_bytes() const;
  /// Those of a `PackingTask`.
  const std::vector<std::string>& packed_targets() const { return packed_targets_; }
  /// How many steps have run as a CUDA graph.
  int64_t graph_replays() const { return graph_ ? graph_->replays() : 0; }

 private:
  class Step;

  struct Part {
    int64_t number;     ///< Among those of all replicas.
    data::Range place;  ///< In the whole batch.
    data::Batch samples;
  };

  /// One forward and backward of an update.
  struct Pass {
    UpdateGroup& group;
    const TrainingStep::Objective& objective;  ///< Empty for the model of a `GatheringTask`.
    int64_t batch_size;
    int64_t step;
    uint64_t seed;
  };

  /// It is called once for each of the replica's parts, in their order.
  using PartObjective = std::function<TaskResult(const Part&)>;

  Replica(const Experiment& experiment, std::shared_ptr<RunModules> modules, Device device,
          Communicator* group);
  /// Null for a lone replica.
  Communicator* group() const { return communicator_.size() > 1 ? &communicator_ : nullptr; }
  const MetricList& metrics() const { return experiment_.scoring().metrics; }
  TaskParts parts_with(nn::Module& model, bool training) const;
  /// Whether the task will leave out the padding of `share`, which it must then get on the CPU.
  bool is_packed(const data::Batch& share) const;
  /// This replica's parts of a batch, on its device unless it `is_packed`.
  std::vector<Part> cut(const data::Batch& share, int64_t batch_size) const;
  // These two run all micro-batches, and return the batch's weight. The second is for virtual replicas.
  Tensor compute_gradients(const Pass& pass, const data::Batch& share);
  Tensor compute_gradients_in_order(const Pass& pass, const data::Batch& share);
  /// All replicas call it before their first part.
  PartObjective begin(const Pass& pass, const std::vector<Part>& parts);
  /// Returns the part's loss sum, and adds its scores to `meter`.
  Tensor forward(const Pass& pass, const PartObjective& objective, const Part& part, Meter& meter);
  // These two are for a `GatheringTask`. All replicas call them.
  PartObjective gather_batch(const Pass& pass, const std::vector<Part>& parts);
  GatheringTask::Scorer gather_validation(const TaskParts& parts, const NextShare& next_share);
  std::unique_ptr<ValidationTally> score(nn::Module& scored, const NextShare& next_share);
  KeyedRandomGuard::Options random_keys(uint64_t seed, int64_t step, data::Range place) const;
  Tensor batch_weight(const data::Batch& share);

  const Experiment& experiment_;
  Device device_;
  Communicator alone_;
  Communicator& communicator_;
  BatchPartition partition_;
  std::shared_ptr<RunModules> modules_;
  std::map<std::string, nn::Module*, std::less<>> task_modules_;
  std::unique_ptr<MovingAverage> average_;
  RandomSites random_sites_;
  std::unique_ptr<Loss> loss_;
  TaskParts training_parts_;
  const GatheringTask* gathering_;
  std::vector<std::string> packed_targets_;
  int64_t most_packed_tokens_ = 0;          // In a part, since the last validation.
  std::vector<UpdateGroup> update_groups_;  // The first has the model.
  optim::Schedule schedule_;
  Meter meter_;
  std::optional<nn::SyncBatchNormGuard> sync_batch_norm_;
  Bf16WeightCache bf16_weights_;  // Of no weights where gradients are sharded.
  std::optional<StepGraph> graph_;
  WriteWatch constants_;
  NamedTensors plain_buffers_;
  uint64_t seed_;
  double base_lr_;
  bool autocast_;
  bool fuses_;
};

}  // namespace ramet::train
