#pragma once

// The checkpoints in a run folder, as those who only read see them. A trainer may be at work there.

#include <ramet/train/run/checkpoint.h>

#include <functional>

namespace ramet::train {

inline constexpr const char* kCheckpointsFolder = "checkpoints";
inline constexpr const char* kLastLink = "last";
inline constexpr const char* kBestLink = "best";

/// "step-00001407"
std::string step_folder_name(int64_t step);

struct SavedStep {
  int64_t step = 0;  ///< -1 if damage hides it.
  std::filesystem::path folder = {};
};

/// What the folder `checkpoints` holds, newest first. The step folders decide, because a crash may have lost
/// a link. `last` and `best` count where a copy has made folders of them, after a step folder of the same
/// step.
std::vector<SavedStep> list_checkpoints(const std::filesystem::path& checkpoints);

using DamageHandler = std::function<void(const SavedStep& damaged, const std::string& problem)>;

/// Of the checkpoints in `checkpoints` up to the state `newest`, the intact one with the best validation
/// score of its own. With `keeps_best` that is the state's `best`, unless it is lost.
std::optional<Checkpoint> read_best(const std::filesystem::path& checkpoints, const RunState& newest,
                                    const DamageHandler& on_damage, bool keeps_best = true);
/// Says that the best checkpoint of the state `newest` is lost, and which one takes its place.
std::string lost_best_text(const RunState& newest, const std::optional<Validation>& replacement);

/// On a file system without symbolic links, `last` and `best` are files that hold a step folder's name. This
/// returns the folder that such a file names, and any other path as it is.
std::filesystem::path follow_link_file(const std::filesystem::path& path);

/// What a run folder stands for. A checkpoint folder stands for itself.
struct CheckpointChoice {
  /// Demands the best one. Otherwise the run's `checkpoint.use` decides.
  bool best = false;
  /// Changes to the run's config, as for `--set`.
  std::vector<std::string> assignments = {};
  std::function<void(const std::string&)> warn = {};
  /// Is given the best checkpoint's score, if the last one was taken and might be worse.
  std::function<void(const Validation& best)> on_better = {};
};

/// Reads what RUN means on a command line: a checkpoint folder, or one of a run folder's checkpoints.
Checkpoint open_checkpoint(const std::filesystem::path& run, const CheckpointChoice& choice = {});
/// The folder `run` if it is a checkpoint, else that of its newest.
std::filesystem::path find_checkpoint(const std::filesystem::path& run);

}  // namespace ramet::train
