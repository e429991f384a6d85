#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/io/atomic.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/run/saved_checkpoints.h>
#include <ramet/train/sweep/folder.h>
#include <ramet/train/sweep/search.h>
#include <ramet/train/types/data.h>

#include <algorithm>

namespace ramet::train::sweep {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kFormat = 1;
constexpr const char* kTrialsFile = "trials.json";
constexpr const char* kResultFile = "result.json";
constexpr std::string_view kTrialPrefix = "trial-";

std::string trial_name(size_t index) { return fmt::format("{}{:03}", kTrialPrefix, index + 1); }

/// The data and the initial weights are compared by their content, so they may move.
Json comparable(const Json& trial_config) {
  Json config = resolve_config(trial_config);
  Json& section = config["data"];
  if (validation_source(section) != nullptr) section.erase("validation");
  section.erase("train");
  if (Json* init = config.find("init")) init->erase("weights");
  return config;
}

const Json& planned_data(const SweepRun& run) { return run.trial->data[std::max<int64_t>(run.fold - 1, 0)]; }

}  // namespace

std::string SweepRun::name() const {
  return fold == 0 ? trial->name : fmt::format("{}/fold-{}", trial->name, fold);
}

std::vector<SweepRun> runs_of(const Trial& trial, int64_t folds) {
  std::vector<SweepRun> runs;
  for (int64_t fold = std::min<int64_t>(folds, 1); fold <= folds; ++fold) runs.push_back({&trial, fold});
  return runs;
}

SweepFolder::SweepFolder(fs::path folder, Plan& plan, int threads)
    : folder_(std::move(folder)), lock_(folder_), threads_(threads) {
  size_t named = 0;
  if (const fs::path file = folder_ / kTrialsFile; fs::exists(file)) {
    const Json stored = Json::load(file);
    if (!stored.is_object() || !stored.has("sweep_format"))
      fail<InputError>("{}: this is no file of a sweep; choose another --output", file.string());
    if (stored["sweep_format"] != kFormat) stored["sweep_format"].reject("a later Ramet wrote this sweep");
    take_names(plan, stored);
    threads_ = static_cast<int>(stored["threads"].integer());
    named = stored["trials"].elements().size();
    io::remove_unfinished_writes(folder_);
  } else {
    refuse_foreign_files();
    // From here on, the folder's files are the sweep's.
    const Json empty = Json::Object{
        {"sweep_format", kFormat}, {"folds", plan.folds}, {"threads", threads_}, {"trials", Json::Array()}};
    io::write_file(file, empty.pretty());
  }

  for (Trial& trial : plan.trials) {
    if (trial.name.empty()) trial.name = trial_name(named++);
  }
  Json::Array trials(plan.trials.size());
  for (const Trial& trial : plan.trials) {
    trials[std::stoul(trial.name.substr(kTrialPrefix.size())) - 1] = Json::Object{
        {"values", trial.values}, {"data", trial.data.front()}, {"initial_weights", trial.checksum}};
    if (!fs::exists(config_of(trial)) || Json::load(config_of(trial)) != trial.config)
      io::write_file(config_of(trial), trial.config.pretty());
  }
  const Json state = Json::Object{
      {"sweep_format", kFormat}, {"folds", plan.folds}, {"threads", threads_}, {"trials", trials}};
  io::write_file(folder_ / kTrialsFile, state.pretty());
}

void SweepFolder::refuse_foreign_files() const {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    const std::string name = entry.path().filename().string();
    if (name == kBestConfigFile || name == kResultsFile || name == kReportFile ||
        name == kCheckpointsFolder || name.starts_with(kTrialPrefix)) {
      fail<InputError>("{}: this is not a sweep's folder, and it holds {}; choose another --output",
                       folder_.string(), name);
    }
  }
}

void SweepFolder::take_names(Plan& plan, const Json& stored) const {
  const auto refuse = [&](const std::vector<std::string>& changes) {
    fail<InputError>(
        "{}: cannot go on with this sweep, because it has changed:\n  {}\nChoose another --output",
        folder_.string(), fmt::join(changes, "\n  "));
  };
  if (const int64_t folds = stored["folds"].integer(); folds != plan.folds)
    refuse({folds == 0 ? "it had no folds" : fmt::format("it had --folds {}", folds)});
  for (size_t index = 0; const Json& before : stored["trials"].elements()) {
    const std::string name = trial_name(index++);
    const auto trial = std::ranges::find(plan.trials, before["values"], &Trial::values);
    if (trial == plan.trials.end() || !trial->name.empty()) {
      const std::string values = values_text(before["values"]);
      refuse({fmt::format("{} had {}, and a search may only gain trials", name,
                          values.empty() ? "no --vary" : values)});
    }
    trial->name = name;
    std::vector<std::string> changes =
        differences(comparable(Json::load(config_of(*trial))), comparable(trial->config), "");
    if (changes.empty()) changes = differences(before["data"], trial->data.front(), "data");
    if (before["initial_weights"] != trial->checksum)
      changes.emplace_back("init.weights holds other weights");
    if (!changes.empty()) refuse(changes);
  }
}

fs::path SweepFolder::config_of(const Trial& trial) const { return folder_ / (trial.name + ".json"); }

std::optional<Validation> SweepFolder::result_of(const SweepRun& run) const {
  const fs::path file = folder_ / run.name() / kResultFile;
  if (!fs::exists(file)) return std::nullopt;
  const Json result = Json::load(file);
  return Validation{result["step"].integer(), Scores::from_json(result["scores"])};
}

std::optional<Checkpoint> SweepFolder::newest_of(const SweepRun& run) const {
  for (const SavedStep& saved : list_checkpoints(folder_ / run.name() / kCheckpointsFolder)) {
    try {
      return read_checkpoint_state(saved.folder);
    } catch (const InputError&) {
      continue;  // The run reports the damage.
    }
  }
  return std::nullopt;
}

void SweepFolder::prepare(const SweepRun& run) const {
  if (!lock_.is_held()) fail("{}: the sweep's folder was deleted or moved", folder_.string());
  if (const std::optional<Checkpoint> saved = newest_of(run); saved && saved->data != planned_data(run))
    io::remove_folder(folder_ / run.name());
  fs::create_directories(folder_ / run.name());
}

Validation SweepFolder::finish(const SweepRun& run) const {
  const std::optional<Checkpoint> saved = newest_of(run);
  if (!saved || !saved->state.validation || !saved->state.best)
    fail("{}: the run has left no validation score", (folder_ / run.name()).string());
  const bool has_other_data = saved->data != planned_data(run);
  if (has_other_data || checksum_of_initial_weights(run.trial->config) != run.trial->checksum) {
    io::remove_folder(folder_ / run.name());
    fail("the {} changed while the sweep ran, so {} does not count; undo that, and the same command goes on",
         has_other_data ? "data" : "initial weights", run.name());
  }
  const Validation& result =
      run.trial->config["checkpoint"]["use"] == "best" ? *saved->state.best : *saved->state.validation;
  io::write_file(folder_ / run.name() / kResultFile,
                 Json(Json::Object{{"step", result.step}, {"scores", result.scores.to_json()}}).pretty());
  return result;
}

}  // namespace ramet::train::sweep
