#pragma once

#include <ramet/cli/command.h>
#include <ramet/train/run/saved_checkpoints.h>

namespace ramet::cli {

/// `RUN` and `--best`, which every command that uses a trained model takes.
class RunArgument {
 public:
  /// These before a command's own.
  Arguments before(Arguments own);
  const std::string& path() const { return path_; }

  /// Reads the checkpoint, and says on standard error if the run has a better one. `assignments` are
  /// `--set`'s.
  train::Checkpoint open(const std::vector<std::string>& assignments = {});
  /// The same, where a Hugging Face folder will do as well.
  train::Checkpoint open_model(const std::vector<std::string>& assignments = {});

  // These tell of what was opened, and say nothing of a Hugging Face folder.

  /// "Using step 120 of runs/net\n"
  std::string step_line() const;
  /// `result` with the key `step` and, if there is a better checkpoint, `best_step`.
  Result with_step(Result result) const;

 private:
  std::string path_;
  bool best_ = false;
  std::optional<int64_t> step_;
  std::optional<int64_t> better_step_;
};

}  // namespace ramet::cli
