#pragma once

// A schedule is a pure function of the step, so a resumed run needs no state for it. Steps count from 0.
// During warm-up, step i takes (i + 1) / warmup_steps of the base rate; the decay starts after it.

#include <cstdint>
#include <functional>
#include <optional>

namespace ramet::optim {

/// The learning rate at `step` of a group whose own rate is `base_lr`.
using Schedule = std::function<double(double base_lr, int64_t step)>;

struct ConstantScheduleOptions {
  int64_t warmup_steps = 0;
};
Schedule constant_schedule(const ConstantScheduleOptions& options = {});

struct StepScheduleOptions {
  double gamma = 0.1;
  int64_t warmup_steps = 0;
};
/// Multiplies the rate by `gamma` every `step_size` steps.
Schedule step_schedule(int64_t step_size, const StepScheduleOptions& options = {});

struct DecayScheduleOptions {
  int64_t warmup_steps = 0;
  double min_lr = 0;  ///< A group whose own rate is lower keeps that.
};
// These reach `min_lr` at step `total_steps`, which includes the warm-up, and stay there.
Schedule linear_schedule(int64_t total_steps, const DecayScheduleOptions& options = {});
Schedule cosine_schedule(int64_t total_steps, const DecayScheduleOptions& options = {});

/// The share of the way down that is left, as the progress p of a decay goes from 0 to 1.
enum class DecayType : uint8_t {
  Linear,       ///< 1 - p
  Cosine,       ///< (1 + cos(πp)) / 2
  OneMinusSqrt  ///< 1 - sqrt(p)
};

struct WsdScheduleOptions {
  int64_t warmup_steps = 0;
  /// By default a fifth of `total_steps`. The decay is cut short if it would begin during the warm-up.
  std::optional<int64_t> decay_steps = {};
  DecayType decay_type = DecayType::Linear;
  double min_lr = 0;  ///< A group whose own rate is lower keeps that.
};
/// Warmup-stable-decay: keeps the base rate until the decay, which reaches `min_lr` at step `total_steps`.
Schedule wsd_schedule(int64_t total_steps, const WsdScheduleOptions& options = {});

}  // namespace ramet::optim
