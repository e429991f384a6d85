#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace ramet::cli {

/// A line of metrics.jsonl or timing.jsonl.
struct LogLine {
  int64_t step = 0;
  std::string split = {};
  std::vector<std::pair<std::string, double>> numbers = {};  ///< All but the step.

  std::optional<double> find(std::string_view key) const;
};

/// Calls `visit` for each line, and returns a warning if some made no sense. It is for files too long for
/// `Json`, and for those that a trainer is still writing.
std::optional<std::string> read_log_lines(const std::filesystem::path& file,
                                          const std::function<void(const LogLine&)>& visit);

}  // namespace ramet::cli
