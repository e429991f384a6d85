#pragma once

// Chains of public ops that run as one. Under an observer they run, and are reported, one by one.

#include <ramet/core/tensor.h>

namespace ramet {

/// relu(linear(x, weight, bias))
Tensor linear_relu(const Tensor& x, const Tensor& weight, const Tensor& bias);

}  // namespace ramet
