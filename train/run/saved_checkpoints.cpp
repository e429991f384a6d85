#include <ramet/core/check.h>
#include <ramet/train/config/sources.h>
#include <ramet/train/hub/address.h>
#include <ramet/train/run/saved_checkpoints.h>

#include <algorithm>
#include <charconv>
#include <fstream>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStepPrefix = "step-";

std::optional<int64_t> step_in_name(const std::string& name) {
  if (!name.starts_with(kStepPrefix)) return std::nullopt;
  int64_t step = 0;
  std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), step);
  return name == step_folder_name(step) ? std::optional(step) : std::nullopt;
}

/// A trainer has removed a checkpoint that was about to be read, so there is a newer one.
struct Pruned : std::exception {};

Checkpoint read_unless_pruned(const fs::path& folder) {
  try {
    return read_checkpoint(folder);
  } catch (const DamagedCheckpoint&) {
    if (std::error_code error; !fs::exists(folder, error)) throw Pruned();
    throw;
  }
}

bool config_uses_best(const fs::path& folder, const std::vector<std::string>& assignments) {
  Json config;
  try {
    config = Json::load(folder / "state.json")["config"];
  } catch (const InputError&) {
    return false;  // Reading the checkpoint reports the damage.
  }
  for (const std::string& assignment : assignments) apply_override(config, assignment);
  const Json* section = config.find("checkpoint");
  return section != nullptr && section->is_object() && section->has("use") && (*section)["use"] == "best";
}

Checkpoint read_from_run(const fs::path& run, const CheckpointChoice& choice) {
  const fs::path checkpoints = run / kCheckpointsFolder;
  const fs::path newest = find_checkpoint(run);
  if (!choice.best && !config_uses_best(newest, choice.assignments)) {
    Checkpoint last = read_unless_pruned(newest);
    const RunState& state = last.state;
    const bool may_be_worse =
        state.best &&
        (!state.is_validated() || state.monitor.prefers(state.best->scores, state.validation->scores));
    if (choice.on_better && may_be_worse &&
        std::ranges::count(list_checkpoints(checkpoints), state.best->step, &SavedStep::step) > 0) {
      choice.on_better(*state.best);
    }
    return last;
  }

  const std::optional<RunState> peeked = peek_state(newest);
  const RunState state = peeked ? *peeked : read_unless_pruned(newest).state;
  std::string damage;
  std::optional<Checkpoint> best = read_best(
      checkpoints, state, [&](const SavedStep&, const std::string& problem) { damage += "; " + problem; });
  const std::optional<Validation> found = best ? best->state.validation : std::nullopt;
  if (state.best && (!found || found->step != state.best->step)) {
    if (find_checkpoint(run) != newest) throw Pruned();
    const std::string problem = fmt::format("{}: {}{}", run.string(), lost_best_text(state, found), damage);
    if (!found && choice.best) throw InputError(problem);
    if (choice.warn) choice.warn(problem);
  }
  if (best) return *std::move(best);
  if (choice.best)
    fail<InputError>("{}: the run has no validation score, so --best has nothing to go by", run.string());
  return read_unless_pruned(newest);
}

}  // namespace

std::string step_folder_name(int64_t step) { return fmt::format("{}{:08}", kStepPrefix, step); }

std::vector<SavedStep> list_checkpoints(const fs::path& checkpoints) {
  std::vector<SavedStep> saved;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(checkpoints, error)) {
    if (const auto step = step_in_name(entry.path().filename().string()))
      saved.push_back({*step, entry.path()});
  }
  for (const char* name : {kLastLink, kBestLink}) {
    const fs::path folder = checkpoints / name;
    if (!fs::is_directory(fs::symlink_status(folder, error)) || !is_checkpoint(folder)) continue;
    saved.push_back({peek_state(folder).value_or(RunState{.step = -1}).step, folder});
  }
  std::ranges::stable_sort(saved, std::greater(), &SavedStep::step);
  return saved;
}

std::optional<Checkpoint> read_best(const fs::path& checkpoints, const RunState& newest,
                                    const DamageHandler& on_damage, bool keeps_best) {
  if (!newest.best) return std::nullopt;
  std::vector<std::pair<SavedStep, Validation>> candidates;
  for (const SavedStep& saved : list_checkpoints(checkpoints)) {
    if (saved.step == newest.best->step) {
      candidates.emplace_back(saved, *newest.best);
    } else if (const auto state = peek_state(saved.folder);
               state && state->is_validated() && saved.step <= newest.step) {
      Validation& own = candidates.emplace_back(saved, *state->validation).second;
      if (state->monitor.options != newest.monitor.options)
        own.scores = own.scores.without(newest.monitor.name);
    }
  }
  // As in training, the earlier of two equal scores is the best.
  std::ranges::stable_sort(candidates, [&](const auto& a, const auto& b) {
    if (newest.monitor.prefers(b.second.scores, a.second.scores)) return false;
    return newest.monitor.prefers(a.second.scores, b.second.scores) || a.second.step < b.second.step;
  });
  if (keeps_best)
    std::ranges::stable_partition(candidates,
                                  [&](const auto& each) { return each.first.step == newest.best->step; });
  for (const auto& [saved, score] : candidates) {
    try {
      return read_checkpoint(saved.folder);
    } catch (const DamagedCheckpoint& error) {
      on_damage(saved, error.what());
    }
  }
  return std::nullopt;
}

std::string lost_best_text(const RunState& newest, const std::optional<Validation>& replacement) {
  return fmt::format("the best checkpoint, of step {}, is damaged or missing, {}", newest.best->step,
                     replacement ? fmt::format("and the best one left is of step {}", replacement->step)
                                 : "and no other has a validation score");
}

fs::path follow_link_file(const fs::path& path) {
  std::error_code error;
  if ((path.filename() != kLastLink && path.filename() != kBestLink) || !fs::is_regular_file(path, error))
    return path;
  constexpr int kLongestName = 32;
  std::ifstream file(path);
  file.width(kLongestName);
  std::string name;
  return file >> name && step_in_name(name) ? path.parent_path() / name : path;
}

fs::path find_checkpoint(const fs::path& run) {
  const fs::path folder = follow_link_file(run);
  std::error_code error;
  fs::path real = fs::canonical(folder, error);
  if (hub::is_address(run.native()))
    fail<InputError>("{}: this is a model, and a run or a checkpoint is needed", run.string());
  if (error) fail<InputError>("{}: no such run or checkpoint folder", run.string());
  if (is_checkpoint(real)) return real;
  if (!fs::is_directory(real, error))
    fail<InputError>("{}: expected a run or checkpoint folder", run.string());
  const std::vector<SavedStep> saved = list_checkpoints(run / kCheckpointsFolder);
  if (saved.empty()) fail<InputError>("{}: the folder holds no checkpoint", run.string());
  return saved.front().folder;
}

Checkpoint open_checkpoint(const fs::path& run, const CheckpointChoice& choice) {
  constexpr int kMostAttempts = 1000;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    std::error_code error;
    // Where `run` is a link, this shows whether a trainer has pointed it elsewhere meanwhile.
    const auto target = [&] {
      return std::pair(fs::read_symlink((run / "").parent_path(), error), follow_link_file(run));
    };
    const auto target_before = target();
    try {
      if (fs::is_directory(run / kCheckpointsFolder, error)) return read_from_run(run, choice);
      Checkpoint checkpoint = read_unless_pruned(find_checkpoint(run));
      const RunState& state = checkpoint.state;
      if (choice.best && (!state.best || state.best->step != state.step))
        fail<InputError>("{}: this is one checkpoint, and --best chooses among those of a run folder",
                         run.string());
      return checkpoint;
    } catch (const Pruned&) {
      continue;
    } catch (const InputError&) {
      if (target() == target_before) throw;
    }
  }
  fail("{}: each checkpoint was removed before it could be read; raise checkpoint.keep", run.string());
}

}  // namespace ramet::train
