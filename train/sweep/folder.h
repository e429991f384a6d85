#pragma once

// A sweep's folder: what its trials are, a config for each, and their run folders.

#include <ramet/io/folder_lock.h>
#include <ramet/train/run/checkpoint.h>
#include <ramet/train/sweep/plan.h>

namespace ramet::train::sweep {

inline constexpr const char* kBestConfigFile = "best.json";
inline constexpr const char* kResultsFile = "results.json";
inline constexpr const char* kReportFile = "report.html";

/// One training: a trial, or one of its folds.
struct SweepRun {
  const Trial* trial = nullptr;
  /// From 1; 0 without folds.
  int64_t fold = 0;

  /// "trial-007" or "trial-007/fold-2", which is its folder within the sweep's.
  std::string name() const;
};

/// Trial by trial.
std::vector<SweepRun> runs_of(const Trial& trial, int64_t folds);

class SweepFolder {
 public:
  /// Locks the folder, and names the trials of `plan`: as before, if the folder has them. A plan may add to
  /// the trials there, and any other change is an `InputError`. A new sweep's runs get `threads` each.
  SweepFolder(std::filesystem::path folder, Plan& plan, int threads);

  const std::filesystem::path& path() const { return folder_; }
  /// Those that the sweep began with, since other ones may round differently.
  int threads() const { return threads_; }
  std::filesystem::path config_of(const Trial& trial) const;

  /// The validation of the checkpoint that a finished run stands for.
  std::optional<Validation> result_of(const SweepRun& run) const;
  /// Removes what the run has trained on other data than the plan's.
  void prepare(const SweepRun& run) const;
  /// Stores the result of a run that has just finished. If the data or the initial weights have changed
  /// meanwhile, it removes the run and throws.
  Validation finish(const SweepRun& run) const;

 private:
  void take_names(Plan& plan, const Json& stored) const;
  void refuse_foreign_files() const;
  /// Absent if the run has no checkpoint that can be read.
  std::optional<Checkpoint> newest_of(const SweepRun& run) const;

  std::filesystem::path folder_;
  io::FolderLock lock_;
  int threads_;
};

}  // namespace ramet::train::sweep
