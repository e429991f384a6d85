#pragma once

// Numbers and tables as people read them.

#include <ramet/train/run/checkpoint.h>

namespace ramet::cli {

/// Writes to standard error: first `terminal_codes` as they are, then `text` in a form that no terminal
/// obeys. A failure is ignored: losing a terminal must not end a run.
void report(const std::string& text, std::string_view terminal_codes = {});
/// Reports a line that starts with "warning: ".
void warn(const std::string& problem);

/// "1,234,567"
std::string with_commas(int64_t number);
/// "12.5 MB", in units of 1024.
std::string size_text(int64_t bytes);
double megabytes(int64_t bytes);
/// "0:07", "1:02:03"
std::string duration_text(double seconds);
/// "loss 0.2314, accuracy 0.9188"
std::string metrics_text(const train::Scores& scores);
/// "loss 0.2314"
std::string score_text(std::string_view name, double value);
/// A line each for the last training metrics, the best validation and the last one.
std::string scores_text(const train::RunState& state);

/// Aligned columns: the first `text_columns` to the left, and the others to the right. By default that is the
/// last.
std::string table_text(std::vector<std::vector<std::string>> rows, std::optional<size_t> text_columns = {});

}  // namespace ramet::cli
