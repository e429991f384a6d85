#pragma once

#include <ramet/train/loop/team.h>
#include <ramet/train/measure/profile.h>

namespace ramet::train {

struct TimingOptions {
  double seconds = 0;
  /// If not 0, this many whole epochs are timed in place of `seconds`, from the first step on.
  int64_t epochs = 0;
  bool profile = false;  ///< Afterwards takes further steps, and records those of the first replica.
  bool trace = false;    ///< Also keeps their events.
};

struct StepTimes {
  double median_ms = 0;
  double mean_ms = 0;
  double fastest_ms = 0;
  int64_t steps = 0;                           ///< That were timed.
  int64_t graph_replays = 0;                   ///< Of those, how many ran as a CUDA graph.
  double samples_per_second = 0;               ///< At the median.
  int64_t peak_memory_bytes = 0;               ///< Resident in the whole process.
  std::optional<int64_t> peak_gpu_bytes = {};  ///< In tensors, on the first replica's GPU.
  Placement placement = {};
  std::optional<StepProfile> profile = {};
  std::string trace = {};
};

/// Runs the trainer's step, loading included, for about `options.seconds` after a warm-up. It writes nothing.
/// Under `mpirun`, only rank 0 gets the times.
StepTimes time_steps(const Experiment& experiment, const TimingOptions& options);

}  // namespace ramet::train
