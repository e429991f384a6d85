#pragma once

#include <ramet/nn/init.h>
#include <ramet/nn/parameter.h>

#include <cmath>

namespace ramet::nn {

/// PyTorch's default for linear and convolution layers: all is uniform within 1 / sqrt(fan_in).
inline void initialize_affine(const Parameter& weight, const Parameter& bias) {
  const auto fan_in = static_cast<double>(init::calculate_fans(weight).fan_in);
  const double bound = fan_in > 0 ? 1 / std::sqrt(fan_in) : 0;
  init::uniform_(weight, -bound, bound);
  if (bias.defined()) init::uniform_(bias, -bound, bound);
}

}  // namespace ramet::nn
