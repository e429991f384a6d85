#pragma once

#include <ramet/core/random.h>
#include <ramet/train/experiment.h>

namespace ramet::train {

/// A model on one device, with all that its training step needs. Training, timing and the memory estimate
/// all run this step.
class Replica {
 public:
  /// Starts from the seed's weights. `experiment` must outlive it.
  Replica(const Experiment& experiment, Device device);

  /// Forward, backward and update; `step` counts from 0. It reads nothing back from the device.
  void train_step(const data::Batch& batch, int64_t step);
  /// On the validation data.
  Metrics evaluate();

  nn::Module& model() { return *model_; }
  optim::Optimizer& optimizer() { return *optimizer_; }
  /// Of the parameters that are in no group.
  double learning_rate(int64_t step) const { return schedule_(base_lr_, step); }
  /// Where `train_step` adds up its metrics.
  Meter& meter() { return meter_; }

 private:
  int64_t slice_count(int64_t samples) const;
  /// Returns the summed loss, and adds it to `meter`.
  Tensor forward(const data::Batch& batch, data::Range slice, int64_t step, Meter& meter);

  const Experiment& experiment_;
  Device device_;
  ModulePtr model_;
  RandomSites random_sites_;
  std::unique_ptr<Loss> loss_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  optim::Schedule schedule_;
  Meter meter_;
  uint64_t seed_;
  double base_lr_;
  int64_t accumulation_steps_;
  bool autocast_;
  std::optional<double> max_grad_norm_;
};

/// What training would take.
struct Footprint {
  int64_t parameters = 0;
  int64_t trainable_parameters = 0;
  int64_t peak_bytes = 0;  ///< In tensors: weights, gradients, optimizer state and one batch's activations.
};

/// Trains on `meta`, which finds what is wrong with `init`, `freeze` and the optimizer, and allocates
/// nothing.
Footprint dry_run(const Experiment& experiment, bool with_init = true);

}  // namespace ramet::train
