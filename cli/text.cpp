#include <fmt/format.h>
#include <ramet/cli/text.h>
#include <ramet/core/message_text.h>

#include <algorithm>
#include <cmath>

namespace ramet::cli {

void report(const std::string& text, std::string_view terminal_codes) {
  std::fputs((std::string(terminal_codes) + printable(text)).c_str(), stderr);
}

void warn(const std::string& problem) { report(fmt::format("warning: {}\n", problem)); }

std::string with_commas(int64_t number) { return fmt::to_string(fmt::group_digits(number)); }

double megabytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

std::string size_text(int64_t bytes) {
  const double size = megabytes(bytes);
  if (size < 1) return fmt::format("{:.1f} kB", size * 1024);
  return size < 1024 ? fmt::format("{:.1f} MB", size) : fmt::format("{:.1f} GB", size / 1024);
}

std::string duration_text(double seconds) {
  const int64_t total = std::llround(seconds);
  if (total < 3600) return fmt::format("{}:{:02}", total / 60, total % 60);
  return fmt::format("{}:{:02}:{:02}", total / 3600, total / 60 % 60, total % 60);
}

std::string score_text(std::string_view name, double value) {
  if (std::isnan(value)) return fmt::format("{} undefined", name);
  const bool ordinary = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e6);
  return ordinary ? fmt::format("{} {:.4f}", name, value) : fmt::format("{} {:.3e}", name, value);
}

std::string metrics_text(const train::Scores& scores) {
  std::string text = score_text("loss", scores.loss);
  for (const auto& [name, value] : scores.others) text += ", " + score_text(name, value);
  return text;
}

std::string scores_text(const train::RunState& state) {
  std::string text;
  if (state.train) text += fmt::format("Training: {}\n", metrics_text(*state.train));
  if (!state.validation) return text;
  if (state.best && state.best->step != state.validation->step) {
    text +=
        fmt::format("Best validation, at step {}: {}\n", state.best->step, metrics_text(state.best->scores));
  }
  return text + fmt::format("Validation at step {}: {}\n", state.validation->step,
                            metrics_text(state.validation->scores));
}

std::string table_text(std::vector<std::vector<std::string>> rows, std::optional<size_t> text_columns) {
  std::vector<size_t> widths(rows.front().size());
  for (auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = printable_name(row[i]);
      const size_t characters =
          std::ranges::count_if(row[i], [](char byte) { return (byte & 0xC0) != 0x80; });
      widths[i] = std::max(widths[i], characters);
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const bool left = i < text_columns.value_or(widths.size() - 1);
      text += left ? fmt::format("{:<{}}", row[i], widths[i]) : fmt::format("{:>{}}", row[i], widths[i]);
      text += i + 1 < row.size() ? "  " : "\n";
    }
  }
  return text;
}

}  // namespace ramet::cli
