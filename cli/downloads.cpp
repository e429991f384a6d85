#include <ramet/cli/downloads.h>
#include <ramet/cli/progress_bar.h>
#include <ramet/cli/signals.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/core/processes.h>
#include <ramet/train/hub/hub.h>
#include <ramet/train/hub/settings.h>

#include <utility>

namespace ramet::cli {
namespace {

using train::hub::DownloadProgress;

class DownloadDisplay {
 public:
  void operator()(const DownloadProgress& progress) {
    if (progress.is_over) {
      if (has_bar_) report("", kClearLine);
      *this = {};
      return;
    }
    if (stop_signal() != 0)
      throw StoppedBySignal("stopped during a download; the same command goes on with it");
    if (progress.files == 0 || processes::rank() != 0) return;
    if (!std::exchange(is_announced_, true)) {
      report(fmt::format("Downloading {} file{} ({}) of {}\n", progress.files, progress.files == 1 ? "" : "s",
                         size_text(progress.total_bytes), progress.model));
    }
    if (progress.is_waiting && !std::exchange(has_waited_, true))
      report("Waiting for another process that is downloading the same files\n", has_bar_ ? kClearLine : "");
    if (Clock::now() >= next_draw_) draw(progress);
  }

 private:
  using Clock = std::chrono::steady_clock;

  void draw(const DownloadProgress& progress) {
    const Clock::time_point now = Clock::now();
    next_draw_ = now + kRedrawInterval;
    if (!can_redraw() || !train::hub::wants_progress_bars() || progress.total_bytes == 0) return;
    // What an earlier process has fetched says nothing of the pace.
    if (!has_bar_ || progress.is_waiting || progress.done_bytes < first_bytes_) {
      started_ = now;
      first_bytes_ = progress.done_bytes;
    }
    has_bar_ = true;
    std::string text =
        fmt::format("{} of {}", size_text(progress.done_bytes), size_text(progress.total_bytes));
    if (progress.done_bytes > first_bytes_) {
      const double rate = static_cast<double>(progress.done_bytes - first_bytes_) /
                          std::chrono::duration<double>(now - started_).count();
      text +=
          fmt::format(", {}/s, {} left", size_text(static_cast<int64_t>(rate)),
                      duration_text(static_cast<double>(progress.total_bytes - progress.done_bytes) / rate));
    }
    report(
        bar_line(static_cast<double>(progress.done_bytes) / static_cast<double>(progress.total_bytes), text),
        kClearLine);
  }

  bool is_announced_ = false;
  bool has_waited_ = false;
  bool has_bar_ = false;
  int64_t first_bytes_ = 0;
  Clock::time_point started_;
  Clock::time_point next_draw_;
};

}  // namespace

void show_downloads() { train::hub::observe_downloads(DownloadDisplay()); }

}  // namespace ramet::cli
