#pragma once

// Layer norm and RMS norm of each row of a sum:
//
//     sum = x + branch
//     y   = (sum - mean) * inverse_std * weight + bias
//
// All tensors are contiguous, and not empty. `x`, `sum` and their gradients have one floating dtype.
// `branch`, `y` and their gradients have the same, or bfloat16 where that is float32. The rest are in the
// compute dtype.

#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/visit_dtype.h>

namespace ramet::kernels {

struct RowNorm {
  Tensor statistics;  // [rows, 2]: the mean and inverse_std.
  Tensor weight;      // [columns]
  /// False makes it an RMS norm: the mean is the constant 0.
  bool centered = true;

  int64_t rows() const { return statistics.size(0); }
  int64_t columns() const { return weight.numel(); }
};

/// Also fills the statistics. `bias` may be undefined, and so may `branch` and `sum` together.
inline constinit Kernel<void(const Tensor& y, const Tensor& sum, const Tensor& x, const Tensor& branch,
                             const Tensor& bias, const RowNorm& norm, double eps)>
    layer_norm{"layer_norm"};

struct RowNormGradients {
  Tensor x;
  /// Undefined, or a bfloat16 copy of `x`.
  Tensor branch;
  /// Both or neither are defined.
  Tensor weight;
  Tensor bias;
};

/// `grad_sum`, which is what reaches the sum by other ways than `y`, may be undefined, or `grads.x` itself.
inline constinit Kernel<void(const Tensor& grad_y, const Tensor& grad_sum, const Tensor& sum,
                             const RowNorm& norm, const RowNormGradients& grads)>
    layer_norm_backward{"layer_norm_backward"};

/// Calls `body.template operator()<T, Narrow>()` with the element types of `x` and `y`.
template <class Body>
void visit_row_norm(const Tensor& x, const Tensor& y, const Body& body) {
  if (x.dtype() != y.dtype()) return body.template operator()<float, BFloat16>();
  visit_floating(x.dtype(), [&]<class T> { body.template operator()<T, T>(); });
}

}  // namespace ramet::kernels
