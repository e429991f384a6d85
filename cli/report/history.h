#pragma once

#include <ramet/cli/report/curve.h>
#include <ramet/train/run/checkpoint.h>

#include <map>

namespace ramet::cli {

/// By the key of the metric.
using Curves = std::map<std::string, Curve>;

/// All that a report shows of one run.
struct History {
  std::string name = {};
  train::Json config = train::Json::Object();
  Curves training = {};
  Curves validation = {};
  int64_t step = 0;  ///< Of the last line.
  train::Monitor monitor = {};
  std::optional<train::Validation> best = {};
  std::optional<double> seconds = {};
  std::optional<double> samples_per_s = {};
  train::Json confusion = {};  ///< As in confusion.json, or null.
  train::Json plots = {};      ///< As in plots.json, or null.
  std::vector<std::string> warnings = {};
};

/// Reads run folders, and gives them names that tell them apart. A checkpoint folder stands for its run up to
/// that step; outside a run folder, for the few scores that it holds.
std::vector<History> read_histories(const std::vector<std::string>& runs);

/// Whether `file` is one of a run folder's own.
bool is_run_file(const std::filesystem::path& file);

}  // namespace ramet::cli
