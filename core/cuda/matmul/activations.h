#pragma once

// The activations that follow a product, each as one pass over contiguous tensors of one dtype.

#include <ramet/core/ops/feed_forward.h>

namespace ramet::cuda {

/// `out` may be `x`.
void apply_gelu(const Tensor& out, const Tensor& x, Activation activation);

/// `kernels::activation_backward`, where a GELU's aux is its input. `out` may be `grad`.
void activation_backward(const Tensor& out, const Tensor& grad, const Tensor& grad_bias,
                         Activation activation, const Tensor& aux);

}  // namespace ramet::cuda
