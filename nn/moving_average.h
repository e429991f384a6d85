#pragma once

#include <ramet/nn/module.h>

namespace ramet::nn {

/// Moves `average`, a clone of `model`, towards it: average = decay * average + (1 - decay) * model. That
/// applies to floating-point parameters and buffers; other buffers are copied. A `decay` of 0 copies
/// everything.
void update_moving_average(Module& average, const Module& model, double decay);

}  // namespace ramet::nn
