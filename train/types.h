#pragma once

// The registries behind the "type" keys of a config. They start with the built-in types.

#include <ramet/data/arrays.h>
#include <ramet/data/split.h>
#include <ramet/optim/rule_optimizer.h>
#include <ramet/train/config/registry.h>
#include <ramet/train/loss.h>
#include <ramet/train/metric.h>
#include <ramet/train/model_builder.h>
#include <ramet/train/optimizer_options.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train {

/// What a model that starts with the layer takes. By default that is values.
struct LayerTraits {
  /// It looks its input up, as an embedding does.
  bool takes_ids = false;
  /// It at most reshapes its input, so the next layer decides.
  bool passes_input_on = false;
  /// The option with the list of layers that get its input, which then decide.
  std::string inner_layers = {};
};
/// A factory takes its input sizes from `ModelBuilder::input`.
using LayerRegistry = Registry<ModulePtr, ModelBuilder&>;
LayerRegistry& layer_types();

/// What is known of a model before the data is.
struct ModelRecipe {
  data::Meaning inputs = data::Meaning::Values;
  std::function<ModulePtr(ModelBuilder&)> build = {};
};
/// Its traits are an `Architecture`, which `add_architecture` attaches.
using ModelRegistry = Registry<ModelRecipe>;
ModelRegistry& model_types();

struct WarmStart;

struct DataContext {
  uint64_t seed = 0;
  int64_t batch_size = 1;
  DType dtype = kFloat32;
  data::Meaning inputs = data::Meaning::Auto;
  data::Meaning targets = data::Meaning::Auto;
  /// When false, a factory may leave the training set out.
  bool needs_train = true;
  /// A checkpoint's preprocessing, to apply in place of fitting it again: in evaluation, on a resume, and in
  /// a warm start from a run of the same data type that keeps its first and last layers.
  const Preprocessing* trained = nullptr;
  /// Whether the loss takes real targets for probabilities, so that they must not be rescaled.
  bool probability_targets = false;
  /// Set whenever `init.weights` is another run's. The built-in data types take a part of what it fitted.
  const WarmStart* warm_start = nullptr;
  /// Whether the model gives its outputs in the layout that the targets are stored in.
  bool targets_as_stored = false;
  /// The Hugging Face folder that a new run's initial weights come from, if they do.
  std::filesystem::path model_folder = {};
};
struct LoadedData : data::Split {
  LoadedData(data::Split split = {}) : data::Split(std::move(split)) {}

  Preprocessing preprocessing;
  /// Whatever was left out, filled in or looks wrong.
  std::vector<std::string> warnings;
  /// Whether a sample's targets make up one answer, so that validation counts those that are wholly right.
  bool reports_exact_match = false;
};

/// Samples without targets, prepared as the training data was.
struct PredictionInputs {
  data::DatasetPtr dataset = {};
  /// What tells people which sample a prediction is for, such as "file", and its value for a sample.
  std::string key_name = "sample";
  std::function<std::string(int64_t)> key = [](int64_t sample) { return std::to_string(sample); };
  std::vector<std::string> warnings = {};
};

/// What `ramet check` says of the data.
struct DataDescription {
  /// Its first row names the columns.
  std::vector<std::vector<std::string>> table = {};
  /// Each has a short label, such as "Target", and a text.
  std::vector<std::pair<std::string, std::string>> facts = {};
};

struct DataTraits {
  /// Opens the INPUT of `predict`; the context has what was fitted in `trained`. Without it, that is an array
  /// or, for a model of several inputs, a safetensors file.
  std::function<PredictionInputs(const Json& section, const DataContext& context,
                                 const std::filesystem::path& input)>
      open_inputs = {};
  /// The classes and the tokenizer are described anyway.
  std::function<DataDescription(const Preprocessing& fitted)> describe = {};
};
/// The trainer shuffles the samples unless the type's option `shuffle` is false.
using DataRegistry = Registry<LoadedData, const DataContext&>;
DataRegistry& data_types();

struct LossTraits {
  /// What the outputs stand for. `Values` also makes quantities of targets that are all whole numbers, and
  /// `YesOrNo` keeps real targets from being rescaled. Without it, the loss's `limits` decide.
  std::optional<Output::Kind> outputs = {};
};
using LossRegistry = Registry<std::unique_ptr<Loss>, const LossContext&>;
LossRegistry& loss_types();
/// The name of the loss type that suits the targets.
std::string default_loss_type(const LossContext& context);

/// The context is the model's named parameters. Every optimizer type has the option `lr`.
using OptimizerRegistry = Registry<std::unique_ptr<optim::Optimizer>, const NamedTensors&>;
OptimizerRegistry& optimizer_types();
/// Adds an optimizer type that applies `Rule`. It has the keys `lr` and `groups`, and those of `options`,
/// such as `{"momentum", &Signum::momentum, value::number(kZeroToOne), "Help."}`.
template <optim::UpdateRule Rule>
void add_optimizer(std::string name, std::string help, OptimizerOptions<Rule> options = {}) {
  const detail::OptimizerType<optim::RuleOptimizer<Rule>, Rule> type(std::move(options));
  optimizer_types().add({std::move(name), std::move(help), type.declarations()}, type);
}

/// The context is the run's total steps.
using ScheduleRegistry = Registry<optim::Schedule, int64_t>;
ScheduleRegistry& schedule_types();

}  // namespace ramet::train
