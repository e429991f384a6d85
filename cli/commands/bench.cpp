#include <ramet/cli/arguments.h>
#include <ramet/cli/launch.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/train/benchmark.h>
#include <ramet/train/run_config.h>

#include <cmath>

namespace ramet::cli {
namespace {

Result summarize(const train::StepTimes& times, const train::Experiment& experiment) {
  Json json = Json::Object{{"step_ms", times.median_ms},
                           {"samples_per_s", times.samples_per_second},
                           {"peak_memory_mb", megabytes(times.peak_memory_bytes)},
                           {"fastest_step_ms", times.fastest_ms},
                           {"steps", times.steps},
                           {"precision", experiment.precision()},
                           {"device", experiment.device().str()},
                           {"replicas", times.placement.replicas},
                           {"threads", times.placement.threads}};
  std::string memory = size_text(times.peak_memory_bytes);
  if (times.peak_gpu_bytes) {
    json.set("peak_gpu_memory_mb", megabytes(*times.peak_gpu_bytes));
    memory += fmt::format(" on the host, {} on the GPU", size_text(*times.peak_gpu_bytes));
  }
  return {json, fmt::format("Step:        {:.3f} ms (median of {}; fastest {:.3f} ms)\n"
                            "Rate:        {} samples/s\n"
                            "Peak memory: {}\n"
                            "Setting:     {} on {}\n",
                            times.median_ms, with_commas(times.steps), times.fastest_ms,
                            with_commas(std::llround(times.samples_per_second)), memory,
                            experiment.precision(), times.placement.str())};
}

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
    return in_every_process([this] {
      const train::Experiment experiment(train::load_config(config_, overrides_.apply()));
      const train::StepTimes times = train::time_steps(experiment, seconds_);
      return processes::rank() == 0 ? summarize(times, experiment) : Result();
    });
  }

 private:
  std::string config_;
  double seconds_ = 4;
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace ramet::cli
