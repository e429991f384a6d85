#pragma once

// Which dtype an op works in.

#include <ramet/core/guards.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/op.h>

namespace ramet {

/// `x` in its compute dtype, differentiably.
inline Tensor widened(const Tensor& x) { return x.to(kernels::compute_dtype(x.dtype())); }

/// A bias, a scale or a statistic as kernels take it: contiguous, in the compute dtype of `dtype`. It may be
/// undefined.
inline Tensor as_kernel_vector(const Tensor& vector, DType dtype) {
  if (!vector.defined()) return vector;
  return vector.detach().to(kernels::compute_dtype(dtype)).contiguous();
}

/// The dtype of a sum of the elements of `x`.
inline DType sum_dtype(const Tensor& x) {
  return is_autocast_enabled() || !x.is_floating_point() ? kernels::compute_dtype(x.dtype()) : x.dtype();
}

/// The dtype of a matrix product or a convolution of `a` and `b`.
inline DType product_dtype(const Op& op, const Tensor& a, const Tensor& b) {
  op.check_floating(a);
  op.check_floating(b, "the second factor");
  if (is_autocast_enabled() && a.dtype() != kFloat64 && b.dtype() != kFloat64) return kBFloat16;
  op.check(a.dtype() == b.dtype(), "the factors must have one dtype, but have {} and {}", a.dtype(),
           b.dtype());
  return a.dtype();
}

/// The dtype in which to compute the gradient of a factor. A float32 weight's is never rounded to bfloat16.
inline DType factor_gradient_dtype(const Node& node, size_t input, const Tensor& grad) {
  return node.edges()[input].dtype == kFloat32 ? kFloat32 : grad.dtype();
}

/// The sum of a dense tensor over all but its innermost dimension in memory, which has `columns` elements.
Tensor bias_gradient(const Tensor& grad, int64_t columns);

}  // namespace ramet
