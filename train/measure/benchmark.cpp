#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/memory.h>
#include <ramet/train/loop/footprint.h>
#include <ramet/train/measure/benchmark.h>
#include <ramet/train/run/machine_memory.h>

#include <algorithm>
#include <chrono>
#include <fstream>

namespace ramet::train {
namespace {

constexpr int64_t kWarmUpSteps = 3;
constexpr int64_t kStepsPerLapOnGpu = 8;
constexpr size_t kFewestLaps = 5;
// A profile ends at whichever comes first.
constexpr double kMostProfileSeconds = 2;
constexpr size_t kMostProfileEvents = 50'000;

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Not from `getrusage`, whose figure starts at the size of the process that launched this one.
int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  int64_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kilobytes;
  }
  return kilobytes * 1024;
}

StepTimes time_team(Team& team, const Experiment& experiment, const TimingOptions& options) {
  const Device device = team.device();
  // In training the host runs ahead of a GPU, so waiting for it after every step would overstate the time.
  int64_t steps_per_lap = device.is_cuda() ? kStepsPerLapOnGpu : 1;
  if (options.epochs > 0) steps_per_lap = experiment.steps_per_epoch();
  const auto lap = [&](int64_t steps) {
    const Clock::time_point start = Clock::now();
    for (int64_t step = 0; step < steps; ++step) team.train_step();
    cuda::synchronize(device);
    return seconds_since(start);
  };

  if (options.epochs == 0) lap(kWarmUpSteps);
  const int64_t replays_before = team.first().graph_replays();
  std::vector<double> times;
  double total = 0;
  while (options.epochs > 0 ? std::ssize(times) < options.epochs
                            : total < options.seconds || times.size() < kFewestLaps) {
    const double time = lap(steps_per_lap);
    total += time;
    times.push_back(time / static_cast<double>(steps_per_lap));
  }
  const ScoreSums sums = team.read_training_sums();
  RAMET_CHECK(sums.finite_batches == sums.batches,
              "the loss is not finite at step {}; try a lower optimizer.lr", sums.finite_batches + 1);

  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  const int64_t steps = std::ssize(times) * steps_per_lap;
  StepTimes result{.median_ms = 1e3 * median,
                   .mean_ms = 1e3 * total / static_cast<double>(steps),
                   .fastest_ms = 1e3 * times.front(),
                   .steps = steps,
                   .graph_replays = team.first().graph_replays() - replays_before,
                   .samples_per_second = static_cast<double>(experiment.example_batch().size()) / median,
                   .peak_memory_bytes = peak_resident_bytes(),
                   .placement = team.placement()};
  if (device.is_cuda()) result.peak_gpu_bytes = memory_stats(device).peak_allocated_bytes;
  return result;
}

/// Of one step at least.
std::vector<profile::Event> record_steps(Team& team, double seconds) {
  const Clock::time_point start = Clock::now();
  const profile::Recorder recorder(team.device());
  do {
    const profile::Span step(profile::Kind::Step, "step");
    team.train_step();
  } while (seconds_since(start) < seconds && recorder.events().size() < kMostProfileEvents);
  return recorder.events();
}

void add_profile(StepTimes& times, Team& team, const TimingOptions& options) {
  // A GPU's step stops replaying its graph here, and has to find memory again.
  if (team.device().is_cuda()) record_steps(team, 0);
  const std::vector<profile::Event> events =
      record_steps(team, std::min(options.seconds, kMostProfileSeconds));
  times.profile = summarize_profile(events, team.first().model());
  if (options.trace) times.trace = trace_text(events, team.first().model());
}

}  // namespace

StepTimes time_steps(const Experiment& experiment, const TimingOptions& options) {
  const Footprint footprint = dry_run(experiment);
  if (footprint.trainable_parameters == 0) experiment.config()["model"].reject("nothing trains");
  require_room_for_steps(experiment.config()["model"], footprint.peak_bytes, experiment.devices());
  StepTimes times;
  Team::run(experiment, fresh_setup(experiment), [&](Team& team) {
    times = time_team(team, experiment, options);
    if (options.profile) add_profile(times, team, options);
  });
  return times;
}

}  // namespace ramet::train
