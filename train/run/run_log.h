#pragma once

#include <ramet/train/run/checkpoint.h>
#include <ramet/train/run/metrics_log.h>

#include <chrono>

namespace ramet::io {
class EventLog;
}

namespace ramet::train {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kMetricsFile = "metrics.jsonl";
inline constexpr const char* kTimingFile = "timing.jsonl";
inline constexpr const char* kConfusionFile = "confusion.json";
inline constexpr const char* kPlotsFile = "plots.json";

/// What a run folder records of a run's course. Whatever depends on the clock goes to timing.jsonl and to
/// TensorBoard, so that metrics.jsonl is the same for every run of a config.
class RunLog {
 public:
  /// Keeps what was logged up to the state `resumed`, whose step is -1 for a new run.
  RunLog(const std::filesystem::path& folder, const RunState& resumed);
  ~RunLog();
  RunLog(const RunLog&) = delete;
  RunLog& operator=(const RunLog&) = delete;

  /// The time from now to the next line does not count as training.
  void start_validation();
  /// `line` has a "step", a "split", "samples", and scores.
  void append(const Json& line);
  /// Replaces `kConfusionFile` or `kPlotsFile` with what the validation at `step` has found.
  void set_details(const char* file, int64_t step, Json details) const;
  /// Puts the lines on the disk, so that no checkpoint outlives them in a crash.
  void sync();

 private:
  using Clock = std::chrono::steady_clock;

  /// The seconds since the last call.
  double lap();
  Json timing_of(const Json& line);

  std::filesystem::path folder_;
  MetricsLog metrics_;
  MetricsLog timing_;
  std::unique_ptr<io::EventLog> events_;
  int64_t earlier_samples_;      // The next training line counts them, but another process trained on them.
  double training_seconds_ = 0;  // Since the last training line and before the current lap.
  Clock::time_point lap_start_;
};

}  // namespace ramet::train
