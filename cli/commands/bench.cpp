#include <ramet/cli/arguments.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/core/threads.h>
#include <ramet/train/benchmark.h>
#include <ramet/train/run_config.h>

#include <cmath>

namespace ramet::cli {
namespace {

class Bench final : public Command {
 public:
  std::string name() const override { return "bench"; }
  std::string summary() const override { return "Time the training step of a config"; }
  Arguments arguments() override {
    return overrides_.after(
        {config_argument(config_), {"--seconds", &seconds_, "How long; by default 4", "S"}});
  }

  Result run() override {
    if (!std::isfinite(seconds_) || seconds_ < 0)
      fail<InputError>("--seconds: expected 0 or more, found {}", seconds_);
    const train::Experiment experiment(train::load_config(config_, overrides_.apply()));
    const train::StepTimes times = train::time_steps(experiment, seconds_);
    const int threads = get_num_threads(experiment.device());
    return {
        Json::Object{{"step_ms", times.median_ms},
                     {"samples_per_s", times.samples_per_second},
                     {"peak_memory_mb", megabytes(times.peak_memory_bytes)},
                     {"fastest_step_ms", times.fastest_ms},
                     {"steps", times.steps},
                     {"precision", experiment.precision()},
                     {"device", experiment.device().str()},
                     {"threads", threads}},
        fmt::format("Step:        {:.3f} ms (median of {}; fastest {:.3f} ms)\n"
                    "Rate:        {} samples/s\n"
                    "Peak memory: {}\n"
                    "Setting:     {} on {}, threads: {}\n",
                    times.median_ms, with_commas(times.steps), times.fastest_ms,
                    with_commas(std::llround(times.samples_per_second)), size_text(times.peak_memory_bytes),
                    experiment.precision(), experiment.device(), threads)};
  }

 private:
  std::string config_;
  double seconds_ = 4;
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace ramet::cli
