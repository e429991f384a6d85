#include <ramet/cli/data_text.h>
#include <ramet/cli/progress.h>
#include <ramet/cli/progress_bar.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>

#include <algorithm>
#include <cmath>

namespace ramet::cli {

Progress::Progress() : on_terminal_(can_redraw()) {}

Progress::~Progress() {
  if (!bar_.empty()) report("", kClearLine);
}

void Progress::on_start(const train::Experiment& experiment, const train::Footprint& footprint,
                        const train::Placement& placement, int64_t step) {
  const int64_t samples = experiment.data().train->size();
  first_step_ = step;
  total_steps_ = experiment.total_steps();
  steps_per_epoch_ = experiment.steps_per_epoch();
  samples_per_step_ = static_cast<double>(samples) / static_cast<double>(steps_per_epoch_);
  print_line(fmt::format("Training {} parameters on {} samples, in {} on {}",
                         with_commas(footprint.trainable_parameters), with_commas(samples),
                         experiment.precision(), placement.str()));
  if (experiment.sizes_accumulation()) {
    const int64_t slices = experiment.config()["train"]["accumulation_steps"].integer();
    print_line(
        fmt::format("train.accumulation_steps is {}, for the memory that is free; to repeat the run "
                    "elsewhere, set that number",
                    slices));
  }
  const auto has_fast_gpu_path = [](Device device) { return device.is_cuda() && has_fast_bfloat16(device); };
  if (experiment.precision() == "fp32" && std::ranges::all_of(placement.devices, has_fast_gpu_path))
    print_line("On this GPU, train.precision bf16 would be several times faster than fp32");
  report(baseline_text(experiment.data().validation));
  if (step > 0) print_line(fmt::format("Resuming from step {}", step));
  started_ = Clock::now();
}

void Progress::on_step(int64_t step, const std::function<double()>& recent_loss) {
  if (!on_terminal_ || Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + kRedrawInterval;
  bar_ = bar_line(
      static_cast<double>(step) / static_cast<double>(total_steps_),
      fmt::format("{}/{}, {}, {}", step, total_steps_, score_text("loss", recent_loss()), pace_text(step)));
  report(bar_, kClearLine);
}

void Progress::on_train_metrics(int64_t step, const train::Scores& metrics, double lr) {
  if (on_terminal_) return;
  print_line(
      fmt::format("{}: {}, lr {:.3g}, {}", position_text(step), metrics_text(metrics), lr, pace_text(step)));
}

void Progress::on_validation(int64_t step, const train::Scores& metrics, bool is_best) {
  print_line(fmt::format("{}: validation {}{}", position_text(step), metrics_text(metrics),
                         is_best ? " (best)" : ""));
}

void Progress::on_warning(const std::string& message) { print_line("warning: " + message); }

std::string Progress::position_text(int64_t step) const {
  const auto epoch = [&](int64_t steps) { return (steps + steps_per_epoch_ - 1) / steps_per_epoch_; };
  return fmt::format("step {}/{}, epoch {}/{}", step, total_steps_, epoch(step), epoch(total_steps_));
}

std::string Progress::pace_text(int64_t step) const {
  const double elapsed = std::chrono::duration<double>(Clock::now() - started_).count();
  const double step_seconds = elapsed / static_cast<double>(std::max<int64_t>(step - first_step_, 1));
  const int64_t steps_left = std::min(total_steps_, stop_step_.value_or(total_steps_)) - step;
  const double rate = samples_per_step_ / step_seconds;
  return fmt::format("{} samples/s, {} left",
                     rate < 10 ? fmt::format("{:.2f}", rate) : with_commas(std::llround(rate)),
                     duration_text(step_seconds * static_cast<double>(steps_left)));
}

void Progress::print_line(const std::string& line) {
  report(fmt::format("{}\n{}", line, bar_), bar_.empty() ? "" : kClearLine);
}

}  // namespace ramet::cli
