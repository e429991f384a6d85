#include <ramet/core/check.h>
#include <ramet/data/subset.h>
#include <ramet/io/checksum.h>
#include <ramet/train/config/find_option.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/loop/ema.h>
#include <ramet/train/loop/footprint.h>
#include <ramet/train/run/export_history.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/run/saved_checkpoints.h>
#include <ramet/train/sweep/plan.h>
#include <ramet/train/sweep/search.h>
#include <ramet/train/types/data.h>

#include <algorithm>
#include <map>
#include <set>

namespace ramet::train::sweep {
namespace {

namespace fs = std::filesystem;

/// Puts the trial's values in front of whatever is wrong with it.
template <class Action>
void check_trial(const Json& values, const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    std::string problem = error.what();
    if (values.members().empty()) throw;
    for (const auto& [key, value] : values.members()) {
      if (problem.starts_with("--set " + key)) problem.replace(0, 5, "--vary");
    }
    fail<InputError>("the trial with {} cannot train, so none was started:\n{}", values_text(values),
                     problem);
  }
}

void refuse_own_keys(const Json& values, int64_t folds) {
  for (const auto& [key, value] : values.members()) {
    if (key == "output" || key == "train.devices")
      fail<InputError>("--vary {}: the sweep sets this key for each run", key);
    if (folds > 0 && (key == "data.validation" || key == "data.fold"))
      fail<InputError>("--vary {}: --folds sets this key", key);
  }
}

void prepare_folds(Trial& trial, int64_t folds) {
  Json& section = trial.config["data"];
  const Json& type = section["type"];
  if (find_option(data_types().types()[data_types().index_of(type)].options, "fold") == nullptr)
    type.reject(fmt::format("{} data cannot be cut into folds; leave --folds out", type.string()));
  if (section.has("validation") && section["validation"] != 0) trial.own_validation = section["validation"];
  Json share = 1 / static_cast<double>(folds);
  section.set("validation", share.relocate(section.origin().member("validation")));
  section.erase("fold");
}

/// A run folder stands for a later checkpoint once it has trained on, and a file may be saved again.
std::string checksum_of_weights(const fs::path& source) {
  std::error_code error;
  if (!fs::exists(source, error)) return source.string();  // On the hub, the path holds the commit.
  if (!fs::is_directory(follow_link_file(source), error)) return io::file_checksum(source);
  if (!hugging_face::is_model_folder(source) && !fs::exists(source / "adapter_config.json", error))
    return io::file_checksum(open_checkpoint(source).folder / "model.safetensors");
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(source)) {
    if (entry.path().extension() == ".safetensors") files.insert(entry.path());
  }
  io::Checksum checksum;
  for (const fs::path& file : files) checksum.update(io::file_checksum(file));
  return checksum.str();
}

class Planner {
 public:
  explicit Planner(const PlanRequest& request) : request_(request), plan_{.folds = request.folds} {}

  Plan make() {
    // A misspelt key shows before any data is read.
    for (const Json& values : request_.values) {
      refuse_own_keys(values, request_.folds);
      check_trial(values, [&] { plan_.trials.push_back(resolve(values)); });
    }
    for (Trial& trial : plan_.trials) check_trial(trial.values, [&] { check(trial); });
    warn_of_unlike_scores();
    return std::move(plan_);
  }

 private:
  Trial resolve(const Json& values) {
    std::vector<std::string> assignments = request_.assignments;
    for (const auto& [key, value] : values.members()) assignments.push_back(key + '=' + value.dump());
    Trial trial{values, load_config(request_.config, assignments)};
    if (request_.folds == 0) return trial;
    if (validation_source(trial.config["data"]) != nullptr)
      warn("the folds are cut from data.train, and the data of data.validation is not used");
    prepare_folds(trial, request_.folds);
    return trial;
  }

  Experiment open(Json config, int64_t fold) const {
    config["train"].set("devices", request_.device);
    config.erase("output");
    if (fold > 0) config["data"].set("fold", fold);
    return Experiment(std::move(config));
  }

  void check(Trial& trial) {
    const Json resolved = trial.config;
    const Experiment first = open(resolved, std::min<int64_t>(request_.folds, 1));
    if (!first.data().validation) {
      resolved["data"].reject(
          "trials are ranked by their validation scores; give data.validation, or add --folds K");
    }
    dry_run(first);
    for (const std::string& warning : first.warnings()) warn(warning);
    if (const auto problem = short_ema_warning(first.config(), first.total_steps())) warn(*problem);
    note_scoring(first);

    // What a warm start gave the data goes by where a key was stated, which a new file would not show.
    trial.config.set("data", first.config()["data"]);
    if (request_.folds > 0) trial.config["data"].erase("fold");
    trial.config["train"].set("precision", first.precision());
    trial.config["train"].erase("devices");
    trial.config.erase("output");
    const auto [known, is_new] = checksums_.try_emplace(initial_sources(trial.config));
    if (is_new) known->second = checksum_of_initial_weights(trial.config);
    trial.checksum = known->second;

    // Most trials share their data, whose other folds are then read once.
    const Json described = first.describe_data();
    std::vector<Json>& data =
        folds_of_data_[Json(Json::Array{trial.config["data"], resolved["seed"], described}).dump()];
    if (data.empty()) data.push_back(described);
    while (std::ssize(data) < request_.folds) {
      const Experiment fold = open(resolved, std::ssize(data) + 1);
      for (const std::string& warning : fold.warnings()) warn(warning);
      data.push_back(fold.describe_data());
    }
    trial.data = data;
  }

  void note_scoring(const Experiment& experiment) {
    const Scoring& scoring = experiment.scoring();
    Monitor monitor = scoring.monitor;
    if (monitor.name.empty()) {
      const bool has_accuracy = std::ranges::count(scoring.metrics, kAccuracy, &OutputMetric::name) > 0;
      monitor = has_accuracy ? Monitor{kAccuracy, Direction::HigherIsBetter} : Monitor{"loss"};
    }
    if (plan_.monitor.name.empty()) plan_.monitor = monitor;
    if (monitor.name != plan_.monitor.name) {
      warn(fmt::format("the trials monitor different scores, and are all ranked by the first one's, {}",
                       plan_.monitor.name));
    }
    const Json& config = experiment.config();
    const Json target = config["data"].has("target") ? config["data"]["target"] : Json();
    losses_.insert(
        Json(Json::Array{config.has("loss") ? config["loss"] : Json(), config["task"], target}).dump() +
        io::checksum(experiment.preprocessing().tokenizer_json));
    const Json* file = validation_source(config["data"]);
    held_out_.emplace(file != nullptr ? file->dump() : "", data::held_out_marks(experiment.data()));
  }

  void warn_of_unlike_scores() {
    if (losses_.size() > 1 && plan_.monitor.name == "loss") {
      warn(
          "the trials differ in their loss, task, target or tokenizer, so their losses do not compare; "
          "rank them by a metric with --set monitor=NAME");
    }
    if (held_out_.size() > 1 && request_.folds == 0)
      warn(
          "the trials validate on different samples, which adds chance to their ranks; --folds scores them "
          "on all");
  }

  void warn(const std::string& problem) {
    if (warned_.insert(problem).second && request_.warn) request_.warn(problem);
  }

  const PlanRequest& request_;
  Plan plan_;
  std::map<std::string, std::vector<Json>> folds_of_data_;
  std::map<std::vector<fs::path>, std::string> checksums_;
  std::set<std::string> losses_;
  std::set<std::pair<std::string, std::vector<bool>>> held_out_;
  std::set<std::string> warned_;
};

}  // namespace

Plan make_plan(const PlanRequest& request) { return Planner(request).make(); }

std::string checksum_of_initial_weights(const Json& config) {
  std::string checksums;
  for (const fs::path& source : initial_sources(config)) checksums += checksum_of_weights(source);
  return checksums;
}

Json standalone_config(const Trial& trial) {
  Json config = trial.config;
  if (!trial.own_validation.is_null()) config["data"].set("validation", trial.own_validation);
  return config;
}

}  // namespace ramet::train::sweep
