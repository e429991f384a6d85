#pragma once

// Batch norm as one op with those that follow it. Under an observer they run, and are reported, one by one.

#include <ramet/core/ops/layers.h>

namespace ramet {

/// Each may be undefined.
struct BatchNormTensors {
  Tensor running_mean = {};
  Tensor running_var = {};
  Tensor weight = {};
  Tensor bias = {};
  Tensor batches = {};  // Counts the calls, but not recomputations.
};

/// In this order.
struct AfterBatchNorm {
  struct MaxPool2d {
    Dims kernel_size;
    MaxPoolOptions options = {};
  };

  Tensor residual = {};  // Added if defined.
  bool relu = false;
  std::optional<MaxPool2d> pool = {};
};

Tensor fused_batch_norm(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options,
                        const AfterBatchNorm& after);

}  // namespace ramet
