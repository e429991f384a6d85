#include <ramet/core/fusion/defer.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/factors.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/strides.h>

namespace ramet {
namespace {

/// The gradient of the factor `like`, which is left @ right, in the memory order of `like`.
Tensor factor_gradient(const Tensor& left, const Tensor& right, bool column_major, DType dtype) {
  if (column_major)
    return factor_gradient(right.transpose(-1, -2), left.transpose(-1, -2), false, dtype).transpose(-1, -2);
  Dims sizes = left.sizes();
  sizes.back() = right.size(-1);
  return multiply_factors(sizes, dtype, left, right);
}

/// The product of two matrices, or of two equally long batches of them.
Tensor multiply_matrices(Op& op, const Tensor& a, const Tensor& b) {
  const DType dtype = product_dtype(op, a, b);
  const Tensor left = as_factor(a, dtype);
  const Tensor right = as_factor(b, dtype);
  Dims sizes = a.sizes();
  sizes.back() = b.size(-1);
  Tensor out = multiply_factors(sizes, dtype, left, right);
  if (needs_grad(a, b)) {
    op.record_differentiable(
        out, {a, b},
        [saved_a = op.save(b.requires_grad() ? left : Tensor()),
         saved_b = op.save(a.requires_grad() ? right : Tensor()), a_transposed = left.stride(-1) > 1,
         b_transposed = right.stride(-1) > 1](const Tensor& grad, const Node& node) {
          if (is_grad_enabled()) {
            return Gradients{
                node.needs(0) ? matmul(grad, node.input(1, saved_b.get()).transpose(-1, -2)) : Tensor(),
                node.needs(1) ? matmul(node.input(0, saved_a.get()).transpose(-1, -2), grad) : Tensor()};
          }
          const Tensor g = as_factor(grad, grad.dtype());
          Gradients grads(2);
          if (node.needs(0))
            grads[0] = factor_gradient(g, saved_b.get().transpose(-1, -2), a_transposed,
                                       factor_gradient_dtype(node, 0, g));
          if (node.needs(1))
            grads[1] = factor_gradient(saved_a.get().transpose(-1, -2), g, b_transposed,
                                       factor_gradient_dtype(node, 1, g));
          return grads;
        });
  }
  return out;
}

Dims leading_sizes(const Tensor& x, size_t without) { return x.sizes().slice(0, x.sizes().size() - without); }

Tensor as_batch(const Tensor& x, const Dims& batch) {
  Dims sizes = batch;
  sizes.push_back(x.size(-2));
  sizes.push_back(x.size(-1));
  return x.expand(sizes).reshape({batch.product(), x.size(-2), x.size(-1)});
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (auto later = fusion::defer("matmul", matmul, a, b)) return *std::move(later);
  Op op("matmul", {a, b});
  op.check(a.dim() > 0 && b.dim() > 0 && a.size(-1) == b.size(b.dim() == 1 ? 0 : -2),
           "the sizes {} and {} cannot be multiplied", a.sizes(), b.sizes());
  if (a.dim() == 2 && b.dim() == 2) return op.done(multiply_matrices(op, a, b));

  const Tensor right = b.dim() == 1 ? b.unsqueeze(1) : b;
  Dims sizes;
  Tensor out;
  if (right.dim() == 2) {
    sizes = leading_sizes(a, 1);
    out = multiply_matrices(op, as_matrix(a), right);
  } else {
    const Tensor left = a.dim() == 1 ? a.unsqueeze(0) : a;
    const std::optional<Dims> batch = broadcast_sizes(leading_sizes(left, 2), leading_sizes(right, 2));
    if (!batch) op.fail("the batch dimensions of {} and {} do not broadcast", a.sizes(), b.sizes());
    sizes = *batch;
    out = multiply_matrices(op, as_batch(left, sizes), as_batch(right, sizes));
    if (a.dim() > 1) sizes.push_back(a.size(-2));
  }
  if (b.dim() > 1) sizes.push_back(b.size(-1));
  return op.done(out.view(sizes));
}

}  // namespace ramet
