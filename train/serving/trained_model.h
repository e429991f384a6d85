#pragma once

#include <ramet/train/experiment/experiment.h>

namespace ramet::train {

/// The model of a checkpoint, in eval mode on the experiment's first device. LoRA adapters are merged. It
/// needs no data files.
class TrainedModel {
 public:
  using Loader = std::function<ModulePtr(const Experiment&, const Checkpoint&)>;

  /// `assignments` change the checkpoint's config, as `--set` does.
  TrainedModel(const Checkpoint& checkpoint, const std::vector<std::string>& assignments);
  TrainedModel(const Checkpoint& checkpoint, const std::vector<std::string>& assignments, const Loader& load);

  const Experiment& experiment() const { return experiment_; }
  const Preprocessing& preprocessing() const { return experiment_.preprocessing(); }
  nn::Module& model() { return *model_; }
  const ModulePtr& shared_model() const { return model_; }

  /// The task's outputs for a batch on any device, in the run's precision and without gradients.
  std::vector<Tensor> operator()(const data::Batch& inputs);

 private:
  Experiment experiment_;
  ModulePtr model_;
};

}  // namespace ramet::train
