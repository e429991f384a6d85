#include <ramet/core/autograd/second_order.h>
#include <ramet/core/fusion/defer.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/kernels/reductions.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/functor_op.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/strides.h>

#include <algorithm>

namespace ramet {
namespace {

/// How a tensor is reduced over some of its dimensions, and what the result looks like.
class ReductionPlan {
 public:
  ReductionPlan(const Op& op, const Tensor& x, const Dims& dims, bool keepdim)
      : input_sizes_(x.sizes()), keepdim_(keepdim), reduced_(dims.empty() ? ~0U : 0U) {
    for (const int64_t dim : dims) {
      const int64_t wrapped = op.wrap_dim(dim, x.dim());
      op.check(!is_reduced(wrapped), "{} names dimension {} twice", dims, wrapped);
      reduced_ |= 1U << wrapped;
    }
    for (int64_t dim = 0; dim < x.dim(); ++dim) kept_sizes_.push_back(is_reduced(dim) ? 1 : x.size(dim));
    // Memory is read as it lies if the reduced dimensions are neighbours in it.
    order_ = memory_order(x.sizes(), x.strides());
    if (!is_dense(x) || !find_shape()) {
      order_ = {};
      for (const bool reduced : {false, true}) {
        for (int64_t dim = 0; dim < x.dim(); ++dim) {
          if (is_reduced(dim) == reduced) order_.push_back(dim);
        }
      }
      find_shape();
    }
  }

  kernels::ReducedShape shape() const { return shape_; }

  /// `x`, laid out as `shape()` says.
  Tensor arrange(const Tensor& x) const {
    const Dims strides = strides_in_order(input_sizes_, order_);
    if (same_strides(input_sizes_, x.strides(), strides)) return x;
    return empty_strided(input_sizes_, strides, x.options()).copy_(x.detach());
  }

  Tensor empty_result(const TensorOptions& options) const {
    Dims sizes = kept_sizes_;
    Dims strides = strides_in_order(sizes, order_);
    for (size_t dim = sizes.size(); !keepdim_ && dim-- > 0;) {
      if (!is_reduced(static_cast<int64_t>(dim))) continue;
      sizes.erase(dim);
      strides.erase(dim);
    }
    return empty_strided(sizes, strides, options);
  }

  /// A result, or its gradient, in a form that broadcasts against the input.
  Tensor with_kept_dims(const Tensor& result) const { return result.reshape(kept_sizes_); }
  Tensor spread(const Tensor& result) const { return with_kept_dims(result).expand(input_sizes_); }
  bool is_reduced(int64_t dim) const { return (reduced_ >> dim & 1U) != 0; }

 private:
  bool find_shape() {
    shape_ = {};
    for (const int64_t dim : order_) {
      const int64_t size = input_sizes_[dim];
      if (!is_reduced(dim)) {
        (shape_.extent == 1 ? shape_.outer : shape_.inner) *= size;
      } else if (size == 1 || shape_.inner == 1) {
        shape_.extent *= size;
      } else {
        return false;
      }
    }
    return true;
  }

  Dims input_sizes_;
  Dims kept_sizes_;
  Dims order_;
  kernels::ReducedShape shape_;
  bool keepdim_;
  unsigned reduced_;  // A bit for each dimension.
};

Op open_reduction(std::string_view name, const Tensor& x, const Dims& dims, bool keepdim) {
  return {name, {x}, {{"dims", dims}, {"keepdim", Scalar(keepdim)}}};
}

Tensor sum_or_mean(Op& op, const Tensor& x, const Dims& dims, bool keepdim, bool average) {
  const ReductionPlan plan(op, x, dims, keepdim);
  const double divisor = average ? static_cast<double>(plan.shape().extent) : 1;
  Tensor out = plan.empty_result({sum_dtype(x), x.device()});
  kernels::sum(out, plan.arrange(x), plan.shape(), divisor);
  if (needs_grad(x)) {
    op.record_differentiable(out, {x}, [plan, divisor](const Tensor& grad, const Node& node) {
      return Gradients{plan.spread((divisor == 1 ? grad : grad / divisor).to(node.edges()[0].dtype))};
    });
  }
  return op.done(std::move(out));
}

ValuesAndIndices find_extremes(const Op& op, const Tensor& x, const ReductionPlan& plan,
                               kernels::Extreme which) {
  op.check(plan.shape().extent > 0, "a tensor of sizes {} has no elements along the reduced dimensions",
           x.sizes());
  ValuesAndIndices found{plan.empty_result(x.options()), plan.empty_result({kInt64, x.device()})};
  kernels::extreme(found.values, found.indices, plan.arrange(x), plan.shape(), which);
  return found;
}

Tensor extreme_values(std::string_view name, const Tensor& x, const Dims& dims, bool keepdim,
                      kernels::Extreme which) {
  Op op = open_reduction(name, x, dims, keepdim);
  const ReductionPlan plan(op, x, dims, keepdim);
  Tensor out = find_extremes(op, x, plan, which).values;
  if (needs_grad(x)) {
    op.record_differentiable(
        out, {x}, [plan, dims, input = op.save(x), result = op.save(out)](const Tensor& grad, const Node&) {
          const Tensor chosen =
              logical_or(input.get() == plan.with_kept_dims(result.get()), isnan(input.get()));
          return Gradients{where(chosen, plan.with_kept_dims(grad) / sum(chosen, dims, /*keepdim=*/true), 0)};
        });
  }
  return op.done(std::move(out));
}

ValuesAndIndices extremes_along(std::string_view name, const Tensor& x, int64_t dim, bool keepdim,
                                kernels::Extreme which) {
  Op op = open_reduction(name, x, dim, keepdim);
  const ReductionPlan plan(op, x, dim, keepdim);
  ValuesAndIndices found = find_extremes(op, x, plan, which);
  if (needs_grad(x)) {
    op.record_differentiable(
        found.values, {x},
        [plan, dim, indices = op.save(found.indices)](const Tensor& grad, const Node& node) {
          const Dims& sizes = node.edges()[0].sizes;
          if (sizes.empty()) return Gradients{grad};
          return Gradients{scatter_add(zeros(sizes, grad.options()), dim, plan.with_kept_dims(indices.get()),
                                       plan.with_kept_dims(grad))};
        });
  }
  op.report(std::array{found.values, found.indices});
  return found;
}

Tensor extreme_indices(std::string_view name, const Tensor& x, std::optional<int64_t> dim, bool keepdim,
                       kernels::Extreme which) {
  const Dims dims = dim ? Dims(*dim) : Dims();
  const Op op = open_reduction(name, x, dims, keepdim);
  const Tensor input = dim ? x : x.detach().contiguous();  // A flat index counts in logical order.
  return op.done(find_extremes(op, input, ReductionPlan(op, input, dims, keepdim), which).indices);
}

/// The product from multiplications alone, whose derivatives of any order are right at zeros too.
Tensor product_by_halves(Tensor x, const ReductionPlan& plan) {
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    while (plan.is_reduced(dim) && x.size(dim) > 1) {
      const int64_t half = x.size(dim) / 2;
      const std::vector<Tensor> parts = x.split_with_sizes({half, half, x.size(dim) % 2}, dim);
      x = cat({parts[0] * parts[1], parts[2]}, dim);
    }
  }
  return x;
}

Tensor squared_deviations(const Op& op, const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  op.check_floating(x);
  const int64_t count = ReductionPlan(op, x, dims, options.keepdim).shape().extent;
  const Tensor wide = widened(x);
  const Tensor deviations = wide - mean(wide, dims, /*keepdim=*/true);
  return sum(square(deviations), dims, options.keepdim) / std::max<int64_t>(count - options.correction, 0);
}

Op open_variance(std::string_view name, const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  return {name,
          {x},
          {{"dims", dims}, {"correction", Scalar(options.correction)}, {"keepdim", Scalar(options.keepdim)}}};
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  if (auto later = fusion::defer("sum", sum, x, dims, keepdim)) return *std::move(later);
  Op op = open_reduction("sum", x, dims, keepdim);
  return sum_or_mean(op, x, dims, keepdim, /*average=*/false);
}

Tensor mean(const Tensor& x, const Dims& dims, bool keepdim) {
  if (auto later = fusion::defer("mean", mean, x, dims, keepdim)) return *std::move(later);
  Op op = open_reduction("mean", x, dims, keepdim);
  op.check_floating(x);
  return sum_or_mean(op, x, dims, keepdim, /*average=*/true);
}

Tensor prod(const Tensor& x, const Dims& dims, bool keepdim) {
  Op op = open_reduction("prod", x, dims, keepdim);
  const ReductionPlan plan(op, x, dims, keepdim);
  const Tensor wide = widened(x.detach());
  Tensor out = plan.empty_result(wide.options());
  kernels::product(out, plan.arrange(wide), plan.shape());
  out = out.to(sum_dtype(x));
  if (needs_grad(x)) {
    op.record_differentiable(out, {x},
                             [plan, dims, input = op.save(x)](const Tensor& grad, const Node& node) {
                               if (is_grad_enabled() && input.get().numel() > 0) {
                                 const Tensor factors = widened(node.input(0, input.get()));
                                 return Gradients{autograd::backward_through(
                                     factors, product_by_halves(factors, plan), plan.with_kept_dims(grad))};
                               }
                               // Each element's gradient is the product of the others, so zeros are kept out
                               // of the division.
                               const Tensor is_zero = input.get() == 0;
                               const Tensor nonzero = where(is_zero, 1, widened(input.get()));
                               const Tensor others = prod(nonzero, dims, /*keepdim=*/true) / nonzero;
                               const Tensor no_other_zero = sum(is_zero, dims, /*keepdim=*/true) == is_zero;
                               return Gradients{where(no_other_zero, plan.with_kept_dims(grad) * others, 0)};
                             });
  }
  return op.done(std::move(out));
}

Tensor amax(const Tensor& x, const Dims& dims, bool keepdim) {
  return extreme_values("amax", x, dims, keepdim, kernels::Extreme::Max);
}
Tensor amin(const Tensor& x, const Dims& dims, bool keepdim) {
  return extreme_values("amin", x, dims, keepdim, kernels::Extreme::Min);
}
Tensor max(const Tensor& x) { return amax(x); }
Tensor min(const Tensor& x) { return amin(x); }
ValuesAndIndices max(const Tensor& x, int64_t dim, bool keepdim) {
  return extremes_along("max", x, dim, keepdim, kernels::Extreme::Max);
}
ValuesAndIndices min(const Tensor& x, int64_t dim, bool keepdim) {
  return extremes_along("min", x, dim, keepdim, kernels::Extreme::Min);
}
Tensor argmax(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return extreme_indices("argmax", x, dim, keepdim, kernels::Extreme::Max);
}
Tensor argmin(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return extreme_indices("argmin", x, dim, keepdim, kernels::Extreme::Min);
}

Tensor all(const Tensor& x, const Dims& dims, bool keepdim) {
  const Op op = open_reduction("all", x, dims, keepdim);
  return op.done(sum(x == 0, dims, keepdim) == 0);
}

Tensor any(const Tensor& x, const Dims& dims, bool keepdim) {
  const Op op = open_reduction("any", x, dims, keepdim);
  return op.done(sum(x.to(kBool), dims, keepdim) != 0);
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  const Op op = open_reduction("logsumexp", x, dims, keepdim);
  op.check_floating(x);
  const Tensor wide = widened(x);
  if (x.numel() == 0) return op.done(log(sum(wide, dims, keepdim)).to(sum_dtype(x)));
  const Tensor largest = amax(wide.detach(), dims, /*keepdim=*/true);
  const Tensor shift = where(isinf(largest), 0, largest);
  const Tensor logs = log(sum(exp(wide - shift), dims, keepdim));
  return op.done((logs + shift.reshape(logs.sizes())).to(sum_dtype(x)));
}

Tensor vector_norm(const Tensor& x, const Dims& dims, bool keepdim) {
  const Op op = open_reduction("vector_norm", x, dims, keepdim);
  op.check_floating(x);
  return op.done(
      unary<functors::NormRoot>(op.name(), sum(square(widened(x)), dims, keepdim)).to(sum_dtype(x)));
}

Tensor var(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  const Op op = open_variance("var", x, dims, options);
  return op.done(squared_deviations(op, x, dims, options).to(sum_dtype(x)));
}

Tensor stddev(const Tensor& x, const Dims& dims, const VarianceOptions& options) {
  const Op op = open_variance("stddev", x, dims, options);
  return op.done(
      unary<functors::NormRoot>(op.name(), squared_deviations(op, x, dims, options)).to(sum_dtype(x)));
}

}  // namespace ramet
