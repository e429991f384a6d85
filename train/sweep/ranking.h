#pragma once

#include <ramet/train/sweep/folder.h>

namespace ramet::train::sweep {

/// How a trial went.
struct Outcome {
  const Trial* trial = nullptr;
  /// Of its runs that have finished, in their order.
  std::vector<Validation> results = {};
  /// Why one of them failed, if one did.
  std::string error = {};

  bool is_finished() const { return results.size() == trial->data.size(); }
  /// The mean of each score over the runs, and the sum of their samples.
  Scores mean() const;
  /// The sample standard deviation of a score; absent for a single run.
  std::optional<double> spread(const std::string& score) const;
};

/// Puts the best first, and the unfinished last.
void rank(std::vector<Outcome>& outcomes, const Monitor& monitor);

/// What `--json` prints, and results.json holds.
Json results_json(const std::vector<Outcome>& ranked, const Plan& plan, const SweepFolder& folder);

}  // namespace ramet::train::sweep
