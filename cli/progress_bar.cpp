#include <fmt/format.h>
#include <ramet/cli/progress_bar.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace ramet::cli {
namespace {

constexpr int64_t kNarrowestBar = 5;
constexpr int64_t kWidestBar = 40;

int64_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

bool can_redraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::string bar_line(double done, const std::string& text) {
  const int64_t columns = terminal_columns() - 1;
  const int64_t width = std::min(kWidestBar, columns - std::ssize(text) - 3);
  if (width < kNarrowestBar) return text.substr(0, columns);
  const std::string filled(static_cast<size_t>(done * static_cast<double>(width)), '=');
  return fmt::format("[{:<{}}] {}", filled, width, text);
}

}  // namespace ramet::cli
