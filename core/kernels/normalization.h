#pragma once

// `x`, `y` and their gradients are dense, of one dtype, and read in memory order as [rows, columns]. Every
// other tensor is contiguous, in the compute dtype.

#include <ramet/core/kernels/dispatch.h>

namespace ramet::kernels {

/// y = (x - mean) * inverse_std * weight + bias
struct Normalizer {
  Tensor mean;
  Tensor inverse_std;
  Tensor weight;  // [columns]
  Tensor bias;    // [columns]
  /// False makes a layer norm an RMS norm: the mean is the constant 0.
  bool centered = true;
};

}  // namespace ramet::kernels
