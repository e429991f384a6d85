#include <ramet/cli/report/history.h>
#include <ramet/cli/report/log_lines.h>
#include <ramet/core/check.h>
#include <ramet/train/run/run_log.h>
#include <ramet/train/run/saved_checkpoints.h>

#include <cmath>
#include <limits>

namespace ramet::cli {
namespace {

namespace fs = std::filesystem;
using train::Json;

/// Unlike `fs::exists`, it takes a path that cannot be looked at for one that is not there.
bool is_present(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool is_run_folder(const fs::path& folder) { return is_present(folder / train::kMetricsFile); }

void add_scores(History& history, const LogLine& line) {
  const bool is_training = line.split == "train";
  if (!is_training && line.split != "validation") return;
  history.step = std::max(history.step, line.step);
  for (const auto& [key, value] : line.numbers) {
    if (key == "epoch" || key == "samples" || (key == "lr" && !is_training)) continue;
    (is_training ? history.training : history.validation)[key].add(static_cast<double>(line.step), value);
  }
  if (is_training || !line.find("loss")) return;
  train::Scores scores{.loss = *line.find("loss")};
  for (const auto& [key, value] : line.numbers) scores.others.push_back({key, value});
  if (!history.best || history.monitor.prefers(scores, history.best->scores))
    history.best = train::Validation{line.step, scores};
}

void read_logs(History& history, const fs::path& folder, int64_t last_step) {
  const auto read = [&](const char* name, const auto& take) {
    if (!is_present(folder / name)) return;
    const std::optional<std::string> warning = read_log_lines(folder / name, [&](const LogLine& line) {
      if (line.step <= last_step) take(line);
    });
    if (warning) history.warnings.push_back(*warning);
  };
  read(train::kMetricsFile, [&](const LogLine& line) { add_scores(history, line); });

  double samples = 0;
  double training_seconds = 0;
  read(train::kTimingFile, [&](const LogLine& line) {
    const double seconds = line.find("seconds").value_or(0);
    history.seconds = history.seconds.value_or(0) + seconds;
    const std::optional<double> rate = line.find("samples_per_s");
    if (line.split != "train" || !rate) return;
    history.training["samples_per_s"].add(static_cast<double>(line.step), *rate);
    samples += *rate * seconds;
    training_seconds += seconds;
  });
  if (training_seconds > 0) history.samples_per_s = samples / training_seconds;

  for (const auto& [name, details] :
       {std::pair{train::kConfusionFile, &history.confusion}, {train::kPlotsFile, &history.plots}}) {
    if (!is_present(folder / name)) continue;
    try {
      Json stored = Json::load(folder / name);
      if (stored["step"].integer() <= history.step) *details = std::move(stored);
    } catch (const InputError& error) {
      history.warnings.push_back(std::string("left out: ") + error.what());
    }
  }
}

void read_checkpoint_history(History& history, const fs::path& folder) {
  const Json stored = Json::load(folder / "state.json");
  const train::RunState state = train::RunState::from_json(stored);
  history.config = stored["config"];
  history.monitor = state.monitor;
  const fs::path run = fs::canonical(folder).parent_path().parent_path();
  if (fs::canonical(folder).parent_path().filename() == "checkpoints" && is_run_folder(run)) {
    read_logs(history, run, state.step);
  } else {
    const auto add = [&](const char* split, int64_t step, const train::Scores& metrics) {
      LogLine line{.step = step, .split = split, .numbers = {{"loss", metrics.loss}}};
      for (const auto& [name, value] : metrics.others) {
        if (!std::isnan(value)) line.numbers.emplace_back(name, value);
      }
      add_scores(history, line);
    };
    if (state.train) add("train", state.step, *state.train);
    if (state.best) add("validation", state.best->step, state.best->scores);
    if (state.validation) add("validation", state.validation->step, state.validation->scores);
  }
  history.step = state.step;
}

History read_history(const fs::path& folder) {
  if (!is_present(folder)) fail<InputError>("{}: no such run or checkpoint folder", folder.string());
  History history;
  if (train::is_checkpoint(folder)) {
    read_checkpoint_history(history, folder);
  } else if (is_run_folder(folder)) {
    if (is_present(folder / train::kConfigFile)) history.config = Json::load(folder / train::kConfigFile);
    // Only a checkpoint says in which direction the monitored score is better.
    for (const train::SavedStep& saved : train::list_checkpoints(folder / train::kCheckpointsFolder)) {
      const std::optional<train::RunState> state = train::peek_state(saved.folder);
      if (state) history.monitor = state->monitor;
      if (state) break;
    }
    read_logs(history, folder, std::numeric_limits<int64_t>::max());
  } else {
    fail<InputError>("{}: expected a run folder, which holds {}, or a checkpoint folder", folder.string(),
                     train::kMetricsFile);
  }
  if (!history.config.is_object()) history.config.reject_as_not("an object");
  return history;
}

/// "net" for runs/net/, "net/best" for runs/net/checkpoints/best.
std::string short_name(const fs::path& run) {
  const fs::path path = (fs::absolute(run) / "").lexically_normal().parent_path();
  const fs::path parent = path.parent_path();
  if (parent.filename() != "checkpoints") return path.filename().string();
  return (parent.parent_path().filename() / path.filename()).string();
}

}  // namespace

std::vector<History> read_histories(const std::vector<std::string>& runs) {
  std::vector<History> histories;
  std::map<std::string, int> uses;
  for (const std::string& run : runs) {
    histories.push_back(read_history(train::follow_link_file(run)));
    histories.back().name = short_name(run);
    ++uses[histories.back().name];
  }
  for (size_t i = 0; i < runs.size(); ++i) {
    if (uses[histories[i].name] > 1) histories[i].name = runs[i];
  }
  return histories;
}

bool is_run_file(const fs::path& file) {
  std::error_code error;
  const fs::path real = fs::canonical(file, error);
  const std::string name = real.filename().string();
  const bool has_known_name = name == train::kConfigFile || name == train::kMetricsFile ||
                              name == train::kTimingFile || name == train::kConfusionFile ||
                              name == train::kPlotsFile || name.starts_with("events.out.tfevents.");
  return (has_known_name && is_run_folder(real.parent_path())) || train::is_needed_by_checkpoint(file);
}

}  // namespace ramet::cli
