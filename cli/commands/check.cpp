#include <ramet/cli/arguments.h>
#include <ramet/cli/data_text.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/loop/ema.h>
#include <ramet/train/loop/footprint.h>
#include <ramet/train/types/data.h>

namespace ramet::cli {
namespace {

int64_t size_of(const data::DatasetPtr& dataset) { return dataset ? dataset->size() : 0; }

Dims batch_shape(const train::Experiment& experiment, const data::Field& field) {
  Dims shape = field.shape;
  shape.insert(0, experiment.batch_size());
  return shape;
}

std::vector<std::string> warnings_of(const train::Experiment& experiment) {
  std::vector<std::string> warnings = experiment.warnings();
  if (const auto problem = train::short_ema_warning(experiment.config(), experiment.total_steps()))
    warnings.push_back(*problem);
  return warnings;
}

Json summary_json(const train::Experiment& experiment, const train::Footprint& footprint) {
  Json::Array layers;
  for (const train::LayerSummary& layer : experiment.model_facts().layers) {
    layers.emplace_back(Json::Object{{"name", layer.name},
                                     {"type", layer.type},
                                     {"output_shape", Json::array_of(layer.output_shape)},
                                     {"parameters", layer.parameters}});
  }
  return Json::Object{{"parameters", footprint.parameters},
                      {"trainable_parameters", footprint.trainable_parameters},
                      {"memory_mb", megabytes(footprint.reserved_bytes)},
                      {"train_samples", size_of(experiment.data().train)},
                      {"validation_samples", size_of(experiment.data().validation)},
                      {"steps", experiment.total_steps()},
                      {"steps_per_epoch", experiment.steps_per_epoch()},
                      {"input_shape", Json::array_of(batch_shape(experiment, experiment.inputs().front()))},
                      {"layers", layers},
                      {"preprocessing", experiment.preprocessing().values},
                      {"warnings", Json::array_of(warnings_of(experiment))},
                      {"config", experiment.config()}};
}

std::string summary_text(const train::Experiment& experiment, const train::Footprint& footprint) {
  std::vector<std::vector<std::string>> rows{{"Layer", "Type", "Output", "Parameters"}};
  for (const data::Field& field : experiment.inputs())
    rows.push_back(
        {field.name == "inputs" ? "" : field.name, "input", batch_shape(experiment, field).str(), "0"});
  for (const train::LayerSummary& layer : experiment.model_facts().layers) {
    rows.push_back({layer.name, layer.type, layer.output_shape.str(), with_commas(layer.parameters)});
  }
  const Json& config = experiment.config();
  const int64_t frozen = footprint.parameters - footprint.trainable_parameters;
  std::string text =
      description_text(train::describe_preprocessing(config["data"], experiment.preprocessing()));
  if (!text.empty()) text += '\n';
  text += table_text(rows);
  text += fmt::format("\nParameters: {}{}\n", with_commas(footprint.parameters),
                      frozen > 0 ? fmt::format(", of which {} are frozen", with_commas(frozen)) : "");
  text += fmt::format("Samples:    {} to train on, {} to validate on\n",
                      with_commas(size_of(experiment.data().train)),
                      with_commas(size_of(experiment.data().validation)));
  text += fmt::format("Task:       {}\n", config["task"]["type"].string());
  text += fmt::format("Training:   {} steps ({} per epoch) of {} on {}, in {}\n",
                      with_commas(experiment.total_steps()), with_commas(experiment.steps_per_epoch()),
                      config["optimizer"]["type"].string(),
                      config[config.has("loss") ? "loss" : "task"]["type"].string(), experiment.precision());
  return text + fmt::format("Memory:     about {} for the whole run, beside the data\n",
                            size_text(footprint.reserved_bytes));
}

class Check final : public Command {
 public:
  std::string name() const override { return "check"; }
  std::string summary() const override {
    return "Validate a config and its data; print layers, shapes and memory";
  }
  std::string example() const override { return "net.json --set train.batch_size=256"; }
  Arguments arguments() override { return overrides_.after({config_argument(config_)}); }

  Result run() override {
    const train::Experiment experiment(train::load_config(config_, overrides_.apply()));
    for (const std::string& warning : warnings_of(experiment)) warn(warning);
    const train::Footprint footprint = train::dry_run(experiment);
    return {summary_json(experiment, footprint), summary_text(experiment, footprint)};
  }

 private:
  std::string config_;
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<Check>(); }

}  // namespace ramet::cli
