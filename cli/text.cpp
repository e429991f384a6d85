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

std::string loss_text(double loss) {
  const bool ordinary = loss == 0 || (std::abs(loss) >= 1e-3 && std::abs(loss) < 1e6);
  return ordinary ? fmt::format("loss {:.4f}", loss) : fmt::format("loss {:.3e}", loss);
}

std::string metrics_text(const train::Metrics& metrics) {
  return loss_text(metrics.loss) +
         (metrics.accuracy ? fmt::format(", accuracy {:.4f}", *metrics.accuracy) : "") +
         (metrics.exact_match ? fmt::format(", exact match {:.4f}", *metrics.exact_match) : "");
}

std::string scores_text(const train::RunState& state) {
  std::string text;
  if (state.train) text += fmt::format("Training: {}\n", metrics_text(*state.train));
  if (!state.validation) return text;
  if (state.best && state.best->step != state.validation->step) {
    text +=
        fmt::format("Best validation, at step {}: {}\n", state.best->step, metrics_text(state.best->metrics));
  }
  return text + fmt::format("Validation at step {}: {}\n", state.validation->step,
                            metrics_text(state.validation->metrics));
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
