#pragma once

#include <ramet/train/experiment.h>

namespace ramet::train {

/// The model of a checkpoint, in eval mode on the experiment's first device. It needs no data files.
class TrainedModel {
 public:
  /// `run` is a run folder or a checkpoint folder. `assignments` change its config, as `--set` does.
  explicit TrainedModel(const std::filesystem::path& run, const std::vector<std::string>& assignments = {});

  const Experiment& experiment() const { return experiment_; }
  const Preprocessing& preprocessing() const { return experiment_.preprocessing(); }
  nn::Module& model() { return *model_; }

  /// The outputs for a batch on any device, in the run's precision and without gradients.
  Tensor operator()(const Tensor& inputs);

 private:
  TrainedModel(const Checkpoint& checkpoint, const std::vector<std::string>& assignments);

  Experiment experiment_;
  ModulePtr model_;
};

}  // namespace ramet::train
