#include <ramet/optim/option_checks.h>
#include <ramet/optim/schedule.h>

#include <algorithm>
#include <numbers>

namespace ramet::optim {
namespace {

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

/// `after` counts its steps from the end of the warm-up.
Schedule with_warmup(std::string_view name, int64_t warmup_steps, Schedule after) {
  RAMET_CHECK(warmup_steps >= 0, "{}: warmup_steps must not be negative, got {}", name, warmup_steps);
  return [name, warmup_steps, after = std::move(after)](double base_lr, int64_t step) {
    RAMET_CHECK(step >= 0, "{}: the step must not be negative, got {}", name, step);
    return step < warmup_steps ? base_lr * ratio(step + 1, warmup_steps)
                               : after(base_lr, step - warmup_steps);
  };
}

double remaining(DecayType type, double progress) {
  if (type == DecayType::Linear) return 1 - progress;
  if (type == DecayType::Cosine) return (1 + std::cos(std::numbers::pi * progress)) / 2;
  return 1 - std::sqrt(progress);
}

Schedule decay(std::string_view name, int64_t total_steps, const WsdScheduleOptions& options) {
  RAMET_CHECK(total_steps >= 0, "{}: total_steps must not be negative, got {}", name, total_steps);
  const int64_t decay_steps = options.decay_steps.value_or(total_steps / 5);
  RAMET_CHECK(decay_steps >= 0, "{}: decay_steps must not be negative, got {}", name, decay_steps);
  OptionChecks{name}.non_negative("min_lr", options.min_lr);
  return with_warmup(name, options.warmup_steps, [=](double base_lr, int64_t step) {
    const int64_t end = total_steps - options.warmup_steps;
    const double floor = std::min(options.min_lr, base_lr);
    if (step >= end) return floor;
    const int64_t span = std::min(decay_steps, end);
    const int64_t stable_steps = end - span;
    if (step < stable_steps) return base_lr;
    return floor + (base_lr - floor) * remaining(options.decay_type, ratio(step - stable_steps, span));
  });
}

}  // namespace

Schedule constant_schedule(const ConstantScheduleOptions& options) {
  return with_warmup("constant_schedule", options.warmup_steps,
                     [](double base_lr, int64_t /*step*/) { return base_lr; });
}

Schedule step_schedule(int64_t step_size, const StepScheduleOptions& options) {
  RAMET_CHECK(step_size > 0, "step_schedule: step_size must be positive, got {}", step_size);
  OptionChecks{"step_schedule"}.non_negative("gamma", options.gamma);
  return with_warmup("step_schedule", options.warmup_steps, [=](double base_lr, int64_t step) {
    const int64_t drops = step / step_size;
    return base_lr * std::pow(options.gamma, static_cast<double>(drops));
  });
}

Schedule linear_schedule(int64_t total_steps, const DecayScheduleOptions& options) {
  return decay("linear_schedule", total_steps,
               {options.warmup_steps, total_steps, DecayType::Linear, options.min_lr});
}

Schedule cosine_schedule(int64_t total_steps, const DecayScheduleOptions& options) {
  return decay("cosine_schedule", total_steps,
               {options.warmup_steps, total_steps, DecayType::Cosine, options.min_lr});
}

Schedule wsd_schedule(int64_t total_steps, const WsdScheduleOptions& options) {
  return decay("wsd_schedule", total_steps, options);
}

}  // namespace ramet::optim
