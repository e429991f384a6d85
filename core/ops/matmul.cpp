#include <ramet/core/kernels/products.h>
#include <ramet/core/kernels/reductions.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/functor_op.h>
#include <ramet/core/ops/fused.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/rounded_copies.h>
#include <ramet/core/strides.h>

namespace ramet {
namespace {

using kernels::Activation;

/// `x` as the kernel takes it: one of each matrix's two strides is 1, and the other spans a whole line.
Tensor as_factor(const Tensor& x, DType dtype) {
  Tensor factor = RoundedCopies::convert(x, dtype);
  const auto lines_along = [&](int64_t inner, int64_t outer) {
    return (factor.stride(inner) == 1 || factor.size(inner) == 1) &&
           (factor.stride(outer) >= factor.size(inner) || factor.size(outer) == 1);
  };
  const bool usable = (lines_along(-1, -2) || lines_along(-2, -1)) && !repeats_elements(factor);
  return usable ? factor : factor.contiguous();
}

/// activation(a @ b + bias), in a new tensor whose `sizes` are those of the product up to a reshape.
Tensor product(const Dims& sizes, DType dtype, const Tensor& a, const Tensor& b, const Tensor& bias = {},
               Activation activation = Activation::None) {
  Tensor out = empty(sizes, {dtype, a.device()});
  if (out.numel() == 0) return out;
  if (a.size(-1) == 0) {
    bias.defined() ? out.copy_(bias) : out.zero_();
    return activation == Activation::Relu ? out.relu_() : out;
  }
  Dims matrices = a.sizes();
  matrices.back() = b.size(-1);
  kernels::matmul(sizes == matrices ? out : out.view(matrices), a, b, bias, activation);
  return out;
}

/// The gradient of the factor `like`, which is left @ right, in the memory order of `like`.
Tensor factor_gradient(const Tensor& left, const Tensor& right, bool column_major, DType dtype) {
  if (column_major)
    return factor_gradient(right.transpose(-1, -2), left.transpose(-1, -2), false, dtype).transpose(-1, -2);
  Dims sizes = left.sizes();
  sizes.back() = right.size(-1);
  return product(sizes, dtype, left, right);
}

/// The product of two matrices, or of two equally long batches of them.
Tensor multiply_matrices(Op& op, const Tensor& a, const Tensor& b) {
  const DType dtype = product_dtype(op, a, b);
  const Tensor left = as_factor(a, dtype);
  const Tensor right = as_factor(b, dtype);
  Dims sizes = a.sizes();
  sizes.back() = b.size(-1);
  Tensor out = product(sizes, dtype, left, right);
  if (needs_grad(a, b)) {
    op.record(out, {a, b},
              [saved_a = op.save(b.requires_grad() ? left : Tensor()),
               saved_b = op.save(a.requires_grad() ? right : Tensor()), a_transposed = left.stride(-1) > 1,
               b_transposed = right.stride(-1) > 1](const Tensor& grad, const Node& node) {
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

/// `x` [..., columns] as one matrix.
Tensor as_matrix(const Tensor& x) {
  return x.dim() == 2 ? x : x.reshape({leading_sizes(x, 1).product(), x.size(-1)});
}

Tensor as_batch(const Tensor& x, const Dims& batch) {
  Dims sizes = batch;
  sizes.push_back(x.size(-2));
  sizes.push_back(x.size(-1));
  return x.expand(sizes).reshape({batch.product(), x.size(-2), x.size(-1)});
}

Tensor linear_with(Activation activation, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  Op op("linear", {x, weight, bias});
  op.check(weight.dim() == 2, "the weight must be [out_features, in_features], but has sizes {}",
           weight.sizes());
  op.check(x.dim() > 0 && x.size(-1) == weight.size(1),
           "the input has sizes {}, but the weight {} takes {} features in the last dimension", x.sizes(),
           weight.sizes(), weight.size(1));
  if (bias.defined()) {
    op.check(bias.sizes() == Dims{weight.size(0)}, "the bias has sizes {}, but the weight {} has {} outputs",
             bias.sizes(), weight.sizes(), weight.size(0));
  }
  const DType dtype = product_dtype(op, x, weight);
  const Tensor rows = as_factor(as_matrix(x.detach()), dtype);
  const Tensor matrix = as_factor(weight, dtype);
  Dims sizes = x.sizes();
  sizes.back() = weight.size(0);
  Tensor y = product(sizes, dtype, rows, matrix.t(), as_kernel_vector(bias, dtype), activation);

  if (needs_grad(x, weight, bias)) {
    op.record(
        y, {x, weight, bias},
        [rectified = op.save(activation == Activation::Relu ? y : Tensor()),
         saved_rows = op.save(weight.requires_grad() ? rows : Tensor()),
         saved_weight = op.save(x.requires_grad() ? matrix : Tensor())](const Tensor& grad,
                                                                        const Node& node) {
          const Tensor& result = rectified.get();
          const Tensor g =
              as_matrix(result.defined() ? unary_gradient<functors::Relu>(grad, result) : grad).contiguous();
          const auto gradient = [&](size_t input, const Tensor& left, const Tensor& right) {
            return product(node.edges()[input].sizes, factor_gradient_dtype(node, input, g), left, right);
          };
          return Gradients{node.needs(0) ? gradient(0, g, saved_weight.get()) : Tensor(),
                           node.needs(1) ? gradient(1, g.t(), saved_rows.get()) : Tensor(),
                           node.needs(2) ? bias_gradient(g, g.size(1)) : Tensor()};
        });
  }
  return op.done(std::move(y));
}

}  // namespace

Tensor bias_gradient(const Tensor& grad, int64_t columns) {
  Tensor out = empty({columns}, {kernels::compute_dtype(grad.dtype()), grad.device()});
  if (columns > 0) kernels::sum(out, grad, {.extent = grad.numel() / columns, .inner = columns}, 1);
  return out;
}

Tensor matmul(const Tensor& a, const Tensor& b) {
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

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return linear_with(Activation::None, x, weight, bias);
}

Tensor linear_relu(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return is_observed() ? relu(linear(x, weight, bias)) : linear_with(Activation::Relu, x, weight, bias);
}

}  // namespace ramet
