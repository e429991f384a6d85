#pragma once

#include <ramet/core/error.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace ramet::distributed {

/// A replica, a process or a GPU did not answer in time.
class Timeout : public Error {
 public:
  using Error::Error;
};

/// Measures a wait, without the time for which this process was stopped, as by Ctrl-Z or a scheduler that
/// suspends the job. Those that it waits for were stopped with it, and have not stalled.
///
/// A stop shows as a gap between two readings, so a waiter must read it after each `kLongestSleep` at least.
class Stopwatch {
 public:
  static constexpr auto kLongestSleep = std::chrono::milliseconds(100);

  double seconds() {
    const Clock::time_point now = Clock::now();
    counted_ += std::min<Clock::duration>(now - std::exchange(last_reading_, now), 2 * kLongestSleep);
    return std::chrono::duration<double>(counted_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point last_reading_ = Clock::now();
  Clock::duration counted_{};
};

}  // namespace ramet::distributed
