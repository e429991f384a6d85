#include <ramet/core/check.h>
#include <ramet/train/benchmark.h>
#include <ramet/train/replica.h>

#include <algorithm>
#include <chrono>
#include <fstream>

namespace ramet::train {
namespace {

constexpr int64_t kWarmUpSteps = 3;
constexpr size_t kFewestTimedSteps = 5;

/// Not from `getrusage`, whose figure starts at the size of the process that launched this one.
int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  int64_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kilobytes;
  }
  return kilobytes * 1024;
}

}  // namespace

StepTimes time_steps(const Experiment& experiment, double seconds) {
  using Clock = std::chrono::steady_clock;
  if (dry_run(experiment).trainable_parameters == 0) experiment.config()["model"].reject("nothing trains");
  Replica replica(experiment, experiment.device());
  experiment.load_initial_weights(replica.model());
  data::Loader loader = experiment.train_loader(0);

  int64_t step = 0;
  for (; step < kWarmUpSteps; ++step) replica.train_step(*loader.next(), step);
  std::vector<double> times;
  double total = 0;
  for (; total < seconds || times.size() < kFewestTimedSteps; ++step) {
    const Clock::time_point start = Clock::now();
    replica.train_step(*loader.next(), step);
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    total += times.back();
  }
  const MetricSums sums = replica.meter().read();
  RAMET_CHECK(sums.finite_batches == sums.batches,
              "the loss is not finite at step {}; try a lower optimizer.lr", sums.finite_batches + 1);

  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  return {.median_ms = 1e3 * median,
          .fastest_ms = 1e3 * times.front(),
          .steps = std::ssize(times),
          .samples_per_second = static_cast<double>(experiment.example_batch().size()) / median,
          .peak_memory_bytes = peak_resident_bytes()};
}

}  // namespace ramet::train
