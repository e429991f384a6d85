#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/nn/moving_average.h>

namespace ramet::nn {
namespace {

void move_towards(const NamedTensors& averages, const NamedTensors& targets, double decay) {
  RAMET_CHECK(averages.size() == targets.size(),
              "update_moving_average: the average is not a clone of the model");
  for (size_t i = 0; i < targets.size(); ++i) {
    const auto& [name, average] = averages[i];
    const Tensor& target = targets[i].tensor;
    RAMET_CHECK(name == targets[i].name && average.sizes() == target.sizes(),
                "update_moving_average: the average has {} {} where the model has {} {}", name,
                average.sizes(), targets[i].name, target.sizes());
    if (average.is_floating_point() && decay > 0 && !is_compressed(average)) {
      average.lerp_(target.to(average.options()), 1 - decay);
    } else {
      average.copy_(target);
    }
  }
}

}  // namespace

void update_moving_average(Module& average, const Module& model, double decay) {
  RAMET_CHECK(decay >= 0 && decay <= 1, "update_moving_average: decay must be in [0, 1], got {}", decay);
  const NoGradGuard no_grad;
  move_towards(average.named_parameters(), model.named_parameters(), decay);
  move_towards(average.named_buffers(), model.named_buffers(), decay);
}

}  // namespace ramet::nn
