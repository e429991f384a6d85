// The products that take one rank each, and do not broadcast.

#include <ramet/core/fusion/defer.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/precision.h>

namespace ramet {

Tensor mm(const Tensor& a, const Tensor& b) {
  const Op op("mm", {a, b}, {}, Op::kComposed);
  op.check(a.dim() == 2 && b.dim() == 2 && a.size(1) == b.size(0),
           "it takes matrices [n, k] and [k, m], but the sizes are {} and {}", a.sizes(), b.sizes());
  product_dtype(op, a, b);
  return matmul(a, b);
}

Tensor bmm(const Tensor& a, const Tensor& b) {
  if (auto later = fusion::defer("matmul", bmm, a, b)) return *std::move(later);
  const Op op("bmm", {a, b}, {}, Op::kComposed);
  op.check(a.dim() == 3 && b.dim() == 3 && a.size(0) == b.size(0) && a.size(2) == b.size(1),
           "it takes batches [b, n, k] and [b, k, m], but the sizes are {} and {}", a.sizes(), b.sizes());
  product_dtype(op, a, b);
  return matmul(a, b);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  const Op op("dot", {a, b}, {}, Op::kComposed);
  op.check(a.dim() == 1 && a.sizes() == b.sizes(),
           "it takes two vectors of one length, but the sizes are {} and {}", a.sizes(), b.sizes());
  // Autocast makes float32 of both 16-bit dtypes.
  const auto dtype_for_dot = [](const Tensor& x) { return x.is_floating_point() ? sum_dtype(x) : x.dtype(); };
  op.check(dtype_for_dot(a) == dtype_for_dot(b), "the vectors must have one dtype, but have {} and {}",
           a.dtype(), b.dtype());
  const Tensor first = widened(a);
  return sum(first * widened(b)).to(dtype_for_dot(a));
}

}  // namespace ramet
