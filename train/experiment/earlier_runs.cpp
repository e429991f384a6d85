#include <ramet/train/experiment/earlier_runs.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/run/export_history.h>
#include <ramet/train/types/data.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// Whether a share of the data `section`, with this fingerprint, may have samples that `start` was trained
/// on.
bool may_hold_out_trained(const WarmStart& start, const Json& section, const std::string& fingerprint) {
  const Json* held = start.source.data.find("validation");
  return start.was_trained && held_out_share(section) > 0 &&
         section["type"] == start.source.config["data"]["type"] &&
         (held == nullptr || (*held)["fingerprint"] != fingerprint);
}

}  // namespace

bool may_hold_out_of_export(const Json& config, const std::optional<Json>& teacher) {
  if (held_out_share(config["data"]) == 0) return false;
  std::vector<std::filesystem::path> sources = initial_sources(config);
  if (teacher) sources.emplace_back(teacher->string());
  return std::ranges::any_of(sources, [&](const std::filesystem::path& source) {
    return is_export_trained_on(source, config["data"]["type"].string());
  });
}

bool began_in_doubt(const Checkpoint& checkpoint) {
  const Json* held = checkpoint.data.find("validation");
  if (held == nullptr) return false;
  if (may_hold_out_of_export(checkpoint.config)) return true;
  try {
    std::vector<std::string> unused;
    const std::optional<WarmStart> start = find_warm_start(checkpoint.config, unused);
    return start && may_hold_out_trained(*start, checkpoint.config["data"], (*held)["fingerprint"].string());
  } catch (const InputError&) {
    return false;  // Its initial weights are gone.
  }
}

SampleRecordPtr record_of(const Checkpoint& checkpoint, const Json& section) {
  if (checkpoint.samples) return checkpoint.samples;
  std::vector<Json> sections{checkpoint.config["data"]};
  if (section["type"] == sections[0]["type"] && section.has("train") && sections[0].has("train") &&
      section["train"] != sections[0]["train"])
    sections.emplace_back(checkpoint.config["data"]).set("train", section["train"]);
  for (Json& data : sections) {
    if (validation_source(data) != nullptr) data.erase("validation");
    Checkpoint trained{
        .config = checkpoint.config, .data = checkpoint.data, .preprocessing = checkpoint.preprocessing};
    trained.config.set("data", data);
    try {
      const Experiment run =
          Experiment::resuming(resolve_config(trained.config, {"train.devices=cpu"}), trained);
      if (is_same_dataset(checkpoint, "train", run.data().train)) return run.samples();
    } catch (const InputError&) {
      continue;  // The data is gone, or no longer fits.
    }
  }
  return nullptr;
}

EarlierTraining training_before(const WarmStart& start, const Json& section, const LoadedData& data) {
  if (!start.was_trained) return {};
  SampleRecordPtr record = record_of(start.source, section);
  const bool in_doubt =
      !(record && start.encodes_inputs_as(data.preprocessing)) &&
      may_hold_out_trained(start, section, data.validation ? data.validation->fingerprint() : "");
  return {std::move(record), in_doubt};
}

}  // namespace ramet::train
