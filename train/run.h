#pragma once

// A trained model, with the preprocessing and the config of its run.

#include <ramet/data/dataset.h>
#include <ramet/nn/module.h>
#include <ramet/train/metric.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train {

class TrainedModel;

struct RunOptions {
  /// Takes the checkpoint with the best validation score, as `--best` does.
  bool best = false;
  /// Changes to the run's config, each as for `--set`, such as "train.devices=cpu".
  std::vector<std::string> set = {};
  /// Is told whatever the CLI would warn of. By default that goes to standard error.
  std::function<void(const std::string&)> warn = {};
};

/// One output for every sample of a file, on the CPU.
struct Predictions {
  /// What tells each sample apart: the number of its row, or the name of its image.
  std::vector<std::string> keys = {};
  /// As the model gave them. It is undefined if their shape changed from batch to batch.
  Tensor outputs = {};
  /// Of an output that is one class for each sample, the likeliest.
  std::vector<std::string> labels = {};
  /// float64 [samples, classes or questions], where `labels` are given or the output is `YesOrNo`.
  Tensor probabilities = {};
  /// float64 [samples, values] in the target's unit, where the output is `Values`.
  Tensor values = {};
};

/// Copies share the model. It needs neither the training data nor, once it is open, the run's folder.
class Run {
 public:
  const Json& config() const;
  const Preprocessing& preprocessing() const;
  /// That of the checkpoint; 0 for a model folder.
  int64_t step() const { return step_; }
  /// In eval mode, on the first of `train.devices`, and with its LoRA adapters merged.
  const std::shared_ptr<nn::Module>& model() const;
  const std::vector<data::Field>& inputs() const;
  const std::vector<Output>& outputs() const;

  /// Reads and prepares `input` as `ramet predict` does, and returns the model's first output.
  Predictions predict(const std::filesystem::path& input) const;
  /// The same for each of its `outputs`.
  std::vector<Predictions> predict_all(const std::filesystem::path& input) const;
  /// `ramet predict INPUT -o OUTPUT`, for results that need not fit in memory. Returns the number of samples.
  int64_t predict(const std::filesystem::path& input, const std::filesystem::path& output) const;
  /// The outputs for inputs that are already prepared, in the run's precision and without gradients.
  std::vector<Tensor> forward(const data::Batch& inputs) const;

 private:
  friend Run open_run(const std::filesystem::path& path, const RunOptions& options);
  Run() = default;

  std::shared_ptr<TrainedModel> trained_;
  std::function<void(const std::string&)> warn_;
  int64_t step_ = 0;
};

/// Opens a run folder, a checkpoint folder or a model folder. Whatever is wrong with it is an `InputError`.
Run open_run(const std::filesystem::path& path, const RunOptions& options = {});

}  // namespace ramet::train
