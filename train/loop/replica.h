#pragma once

#include <ramet/core/runtime/bf16_weight_cache.h>
#include <ramet/nn/data_parallel.h>
#include <ramet/train/experiment/batch_partition.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/loop/step_graph.h>

namespace ramet::train {

/// Sees each slice that evaluation scores, on the thread of the replica that has it.
using EvaluationObserver = std::function<void(const Tensor& outputs, const Tensor& targets)>;

struct EvaluationOptions {
  EvaluationObserver observer = {};
  /// If false, a language model's head is joined with the loss as in training, and the observer is not
  /// called.
  bool needs_outputs = true;
  /// Takes the place of `loader.next()`, and may end this replica's share early.
  std::function<std::optional<data::Batch>(data::Loader& loader)> next_share = &data::Loader::next;
};

/// A model on one device, with all that its training step needs. Training, timing and the memory estimate
/// all run this step. It belongs to the thread that made it, and `experiment` must outlive it.
class Replica {
 public:
  /// Alone, from the seed's weights.
  Replica(const Experiment& experiment, Device device);
  /// One of a group, all of whose members make the same calls. `model` is on the communicator's device.
  Replica(const Experiment& experiment, ModulePtr model, Communicator& communicator);

  /// Forward, backward and update; `step` counts from 0. `share` is what `partition()` takes from a batch of
  /// `batch_size`. It reads nothing back from the device.
  void train_step(const data::Batch& share, int64_t batch_size, int64_t step);
  /// For a lone replica, whose share is all of the batch.
  void train_step(const data::Batch& batch, int64_t step) { train_step(batch, batch.size(), step); }
  /// On all the validation data.
  Metrics evaluate(const EvaluationOptions& options = {});

  /// From now on keeps a moving average of the weights, if the config asks for one. It starts from `saved`,
  /// or if that is empty from the model.
  void keep_average(const NamedTensors& saved = {});
  /// The average's state dict; empty without one.
  NamedTensors average_state() const { return average_ ? average_->state_dict() : NamedTensors(); }

  nn::Module& model() { return *model_; }
  optim::Optimizer& optimizer() { return *optimizer_; }
  const BatchPartition& partition() const { return partition_; }
  /// Of the parameters that are in no group.
  double learning_rate(int64_t step) const { return schedule_(base_lr_, step); }
  /// Where `train_step` adds up the metrics of the whole group.
  Meter& meter() { return meter_; }
  /// How many steps have run as a CUDA graph.
  int64_t graph_replays() const { return graph_ ? graph_->replays() : 0; }

 private:
  struct Scored {
    /// Those of the model, or if there is a `head`, its inputs.
    Tensor outputs;
    Tensor loss_sum;
    const nn::Linear* head = nullptr;
  };

  Replica(const Experiment& experiment, ModulePtr model, Device device, Communicator* group);
  /// Forward and backward over all slices.
  void compute_gradients(const data::Batch& share, int64_t batch_size, int64_t step);
  /// `part` holds the samples `place` of the step's batch. Adds their loss to `meter`.
  Scored forward(nn::Module& model, const data::Batch& part, data::Range place, int64_t step, Meter& meter,
                 bool needs_outputs = false);
  Tensor batch_weight(const data::Batch& share);
  MetricSums add_up_over_group(const MetricSums& own);

  const Experiment& experiment_;
  Device device_;
  Communicator* group_;  // Null for a lone replica.
  BatchPartition partition_;
  ModulePtr model_;
  ModulePtr average_;
  RandomSites random_sites_;
  std::unique_ptr<Loss> loss_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  optim::Schedule schedule_;
  Meter meter_;
  std::optional<nn::GradientReducer> reducer_;
  std::optional<nn::SyncBatchNormGuard> sync_batch_norm_;
  Bf16WeightCache rounded_weights_;
  std::optional<StepGraph> graph_;
  uint64_t seed_;
  double base_lr_;
  bool autocast_;
};

/// What training would take.
struct Footprint {
  int64_t parameters = 0;
  int64_t trainable_parameters = 0;
  /// In the tensors of one device: weights, gradients, optimizer state and its share of a batch's
  /// activations.
  int64_t peak_bytes = 0;
  /// What the device holds for the whole run: also the freed blocks that wait for the next step, those of an
  /// epoch's last batch, and the buffers through which replicas sum their gradients. Validating and saving
  /// take no more.
  int64_t reserved_bytes = 0;
};

/// Trains on `meta`, which finds what is wrong with `init`, `freeze` and the optimizer, and allocates
/// nothing.
Footprint dry_run(const Experiment& experiment, bool with_init = true);

}  // namespace ramet::train
