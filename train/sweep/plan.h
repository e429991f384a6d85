#pragma once

// The trials of a sweep, each checked as `ramet check` would, before any of them trains.

#include <ramet/train/run/scores.h>

#include <functional>

namespace ramet::train::sweep {

struct Trial {
  /// What it gives the keys that vary.
  Json values = {};
  /// Whole and resolved, without the devices, the run folder and the fold.
  Json config = {};
  /// The config's `data.validation` before folds took its place, or null.
  Json own_validation = {};
  /// For each of its runs, what a checkpoint will say of the data.
  std::vector<Json> data = {};
  /// Of the initial weights.
  std::string checksum = {};
  /// "trial-007", once a `SweepFolder` has taken it in.
  std::string name = {};
};

struct Plan {
  std::vector<Trial> trials = {};
  /// With 0, a trial is one run that validates as its config says.
  int64_t folds = 0;
  /// What ranks the trials.
  Monitor monitor = {};
};

struct PlanRequest {
  std::filesystem::path config;
  /// As for `--set`.
  std::vector<std::string> assignments = {};
  /// Those of each trial.
  std::vector<Json> values = {};
  int64_t folds = 0;
  /// One of the devices that are to run it.
  std::string device = "cpu";
  std::function<void(const std::string&)> warn = {};
};

/// A trial that could not train is an `InputError` that names its values.
Plan make_plan(const PlanRequest& request);

/// Empty without `init`.
std::string checksum_of_initial_weights(const Json& config);

/// The config that a trial stands for outside the sweep.
Json standalone_config(const Trial& trial);

}  // namespace ramet::train::sweep
