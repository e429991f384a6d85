#include <ramet/cli/arguments.h>
#include <ramet/cli/launch.h>
#include <ramet/cli/profile_report.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/io/atomic.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/loop/fitting.h>
#include <ramet/train/measure/benchmark.h>

#include <cmath>

namespace ramet::cli {
namespace {

Result summarize_times(const train::StepTimes& times, const train::Experiment& experiment) {
  Json json = Json::Object{{"step_ms", times.median_ms},
                           {"samples_per_s", times.samples_per_second},
                           {"peak_memory_mb", megabytes(times.peak_memory_bytes)},
                           {"mean_step_ms", times.mean_ms},
                           {"fastest_step_ms", times.fastest_ms},
                           {"steps", times.steps},
                           {"precision", experiment.precision()},
                           {"device", experiment.device().str()},
                           {"replicas", times.placement.replicas},
                           {"threads", times.placement.threads}};
  std::string memory = size_text(times.peak_memory_bytes);
  if (times.peak_gpu_bytes) {
    json.set("graph_replays", times.graph_replays);
    json.set("peak_gpu_memory_mb", megabytes(*times.peak_gpu_bytes));
    memory += fmt::format(" on the host, {} on the GPU", size_text(*times.peak_gpu_bytes));
  }
  std::string text = fmt::format(
      "Step:        {:.3f} ms (median of {}; mean {:.3f} ms, fastest {:.3f} ms)\n"
      "Rate:        {} samples/s\n"
      "Peak memory: {}\n"
      "Setting:     {} on {}\n",
      times.median_ms, with_commas(times.steps), times.mean_ms, times.fastest_ms,
      with_commas(std::llround(times.samples_per_second)), memory, experiment.precision(),
      times.placement.str());
  if (times.peak_gpu_bytes)
    text += fmt::format("CUDA graph:  {} of {} steps\n", with_commas(times.graph_replays),
                        with_commas(times.steps));
  if (times.profile) {
    json.set("profile", profile_json(*times.profile));
    text += profile_text(*times.profile, experiment.device());
  }
  return {json, text};
}

class Bench final : public Command {
 public:
  std::string name() const override { return "bench"; }
  std::string summary() const override { return "Time the training step of a config"; }
  std::string example() const override { return "net.json --set train.precision=bf16 --profile"; }
  Arguments arguments() override {
    return overrides_.after(
        {config_argument(config_),
         {"--seconds", &seconds_, "How long; by default 4", "S"},
         {"--epochs", &epochs_, "Time whole epochs instead, for steps that differ in size", "N"},
         {"--profile", &profile_, "Also show the time of each op, layer and kernel"},
         {"--trace", &trace_, "Profile, and write a trace that Perfetto opens", "FILE"}});
  }

  Result run() override {
    if (!std::isfinite(seconds_) || seconds_ < 0)
      fail<InputError>("--seconds: expected 0 or more, found {}", seconds_);
    if (epochs_ && *epochs_ < 1) fail<InputError>("--epochs: expected 1 or more, found {}", *epochs_);
    return in_every_process([this] {
      train::Experiment experiment(train::load_config(config_, overrides_.apply()));
      train::fit_accumulation(experiment);
      std::optional<io::AtomicFile> trace;
      if (trace_ && processes::rank() == 0) trace.emplace(*trace_);  // A bad path shows before the wait.
      const train::StepTimes times = train::time_steps(experiment, {.seconds = seconds_,
                                                                    .epochs = epochs_.value_or(0),
                                                                    .profile = profile_ || trace_,
                                                                    .trace = trace_.has_value()});
      if (trace) {
        trace->write(times.trace);
        trace->commit();
      }
      return processes::rank() == 0 ? summarize_times(times, experiment) : Result();
    });
  }

 private:
  std::string config_;
  double seconds_ = 4;
  std::optional<int64_t> epochs_;
  bool profile_ = false;
  std::optional<std::string> trace_;
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace ramet::cli
