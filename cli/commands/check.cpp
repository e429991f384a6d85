#include <ramet/cli/arguments.h>
#include <ramet/cli/data_text.h>
#include <ramet/cli/sample_text.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/hub/hub.h>
#include <ramet/train/loop/ema.h>
#include <ramet/train/loop/fitting.h>
#include <ramet/train/types/data.h>

namespace ramet::cli {
namespace {

constexpr int64_t kMostDeviceMemory = 1 << 20;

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

/// How the run compares with the memory that is free.
struct Fit {
  int64_t room;
  bool fits;
  std::vector<std::vector<std::string>> ways = {};
};

std::string memory_text(const train::Experiment& experiment, const train::Footprint& footprint,
                        const Fit& fit) {
  const int replicas = experiment.fewest_replicas();
  std::string text;
  if (experiment.sizes_accumulation() && fit.fits)
    text += fmt::format("Slices:     {}, the fewest that fit\n",
                        experiment.config()["train"]["accumulation_steps"].integer());
  if (const train::BatchPartition partition = experiment.partition(); partition.is_virtual()) {
    text += fmt::format("Parts:      {} of each batch, with up to {} samples\n",
                        partition.parts(experiment.batch_size()),
                        partition(experiment.batch_size()).front().count);
  }
  text += fmt::format("Memory:     about {} for the whole run{}, beside the data; {} before activations\n",
                      size_text(footprint.reserved_bytes),
                      replicas > 1 ? fmt::format(" on each of {} devices", replicas) : "",
                      size_text(footprint.state_bytes));
  if (fit.fits) return text;
  return text + fmt::format("\nThat is more than the {} that {} can use. {}\n", size_text(fit.room),
                            replicas > 1 ? "each device" : "the device",
                            train::advice_text(experiment, fit.ways));
}

Json summary_json(const train::Experiment& experiment, const train::Footprint& footprint, const Fit& fit) {
  Json::Array ways;
  for (const std::vector<std::string>& way : fit.ways) ways.push_back(Json::array_of(way));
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
                      {"state_memory_mb", megabytes(footprint.state_bytes)},
                      {"usable_memory_mb", megabytes(fit.room)},
                      {"replicas", experiment.fewest_replicas()},
                      {"fits", fit.fits},
                      {"ways_to_fit", ways},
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

std::string padding_text(const train::Experiment& experiment, const Padding& padding, bool is_skipped) {
  return fmt::format(
      "Tokens:     {} in an epoch, of which {} are scored\n"
      "Padding:    {:.0f}% of the {} positions that the longest sample needs; {}\n",
      with_commas(padding.real), with_commas(padding.scored), 100 * padding.share(),
      with_commas(experiment.data_info().input_shape.back()),
      is_skipped ? "a step does no work on it"
                 : "this run computes on it, and a lower data.context makes it less");
}

std::string summary_text(const train::Experiment& experiment, const train::Footprint& footprint,
                         const std::optional<Padding>& padding) {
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
  if (padding) text += padding_text(experiment, *padding, footprint.skips_padding);
  text += fmt::format("Task:       {}\n", config["task"]["type"].string());
  text += fmt::format("Training:   {} steps ({} per epoch) of {} on {}, in {}\n",
                      with_commas(experiment.total_steps()), with_commas(experiment.steps_per_epoch()),
                      config["optimizer"]["type"].string(),
                      config[config.has("loss") ? "loss" : "task"]["type"].string(), experiment.precision());
  return text;
}

/// Whether a model fits is worth knowing before its weights are downloaded.
bool has_weights_at_hand(const Json& config) {
  if (!config.has("init")) return true;
  const std::string& weights = config["init"]["weights"].string();
  if (train::hub::is_at_hand(weights, train::hub::Need::Weights)) return true;
  report(fmt::format("note: the weights of {} are not downloaded yet, so their tensors are not checked\n",
                     weights));
  return false;
}

class Check final : public Command {
 public:
  std::string name() const override { return "check"; }
  std::string summary() const override {
    return "Validate a config and its data; print layers, shapes and memory";
  }
  std::string example() const override { return "net.json --set train.batch_size=256"; }
  Arguments arguments() override {
    return overrides_.after(
        {config_argument(config_),
         {"--samples", &samples_, "Show the first N training samples as the model gets them", "N"},
         {"--device-memory", &device_memory_,
          "Plan for devices with this much memory each, and not with what is free", "GB"}});
  }

  Result run() override {
    if (device_memory_ && (*device_memory_ < 1 || *device_memory_ > kMostDeviceMemory))
      fail<InputError>("--device-memory: expected 1 to {} GB, found {}", kMostDeviceMemory, *device_memory_);
    train::Experiment experiment(train::load_config(config_, overrides_.apply()));
    for (const std::string& warning : warnings_of(experiment)) warn(warning);
    const int64_t room =
        device_memory_ ? train::usable_part(*device_memory_ << 30) : train::room_of_replica(experiment);
    train::try_to_fit_accumulation(experiment, room);
    const train::Footprint footprint =
        train::dry_run(experiment, /*with_init=*/has_weights_at_hand(experiment.config()));
    Fit fit{room, footprint.reserved_bytes <= room};
    if (!fit.fits) fit.ways = train::ways_to_fit(experiment, room);
    const std::optional<Padding> padding = padding_of(experiment);
    Result result{summary_json(experiment, footprint, fit),
                  summary_text(experiment, footprint, padding) + memory_text(experiment, footprint, fit)};
    if (padding) result.json.set("padding_share", padding->share());
    result.text += baseline_text(experiment.data().validation, &result.json);
    if (samples_) add_samples(experiment, *samples_, result);
    return result;
  }

 private:
  std::string config_;
  std::optional<int64_t> samples_;
  std::optional<int64_t> device_memory_;
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<Check>(); }

}  // namespace ramet::cli
