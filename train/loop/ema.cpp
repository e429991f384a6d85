#include <fmt/format.h>
#include <ramet/train/loop/ema.h>

#include <algorithm>
#include <cmath>

namespace ramet::train {

double ema_decay(const Json& ema, int64_t step) {
  // As in PyTorch, the first update is a copy, so the random initial weights leave no trace.
  if (step == 0) return 0;
  const double decay = ema["decay"].number();
  // The ramp is that of TensorFlow's `num_updates`, and of Diffusers.
  const auto updates = static_cast<double>(step);
  return ema["warmup"].boolean() ? std::min(decay, (1 + updates) / (10 + updates)) : decay;
}

std::optional<std::string> short_ema_warning(const Json& config, int64_t total_steps) {
  constexpr double kHarmlessShare = 0.05;
  const Json* ema = config.find("ema");
  if (ema == nullptr || (*ema)["warmup"].boolean() || total_steps < 2) return std::nullopt;
  const double decay = (*ema)["decay"].number();
  const double share = std::pow(decay, static_cast<double>(total_steps - 1));
  if (share <= kHarmlessShare) return std::nullopt;
  return fmt::format(
      "with ema.decay {}, the weights of the first step will still make up {:.0f}% of the average after all "
      "{} steps; set ema.warmup to true, or lower the decay",
      decay, 100 * share, total_steps);
}

}  // namespace ramet::train
