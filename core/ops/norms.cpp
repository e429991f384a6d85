// The p-norm, and the ops that divide by one.

#include <ramet/core/ops.h>
#include <ramet/core/ops/precision.h>

#include <cmath>

namespace ramet {
namespace {

/// `base` is not negative. Where it is zero the gradient is too, whatever the exponent.
Tensor power_flat_at_zero(const Tensor& base, double exponent) {
  const Tensor is_zero = base == 0;
  return pow(base.masked_fill(is_zero, 1), exponent).masked_fill(is_zero, std::pow(0.0, exponent));
}

/// In the compute dtype.
Tensor p_norm(const Op& op, const Tensor& x, double p, const Dims& dims, bool keepdim) {
  op.check_floating(x);
  op.check(!std::isnan(p), "p is not a number");
  bool has_terms = !dims.empty() || x.numel() > 0;
  for (const int64_t dim : dims) {
    const int64_t wrapped = op.wrap_dim(dim, x.dim());
    has_terms = has_terms && (x.dim() == 0 || x.size(wrapped) > 0);
  }
  op.check(has_terms || (p >= 0 && std::isfinite(p)),
           "p = {} needs elements, but a tensor of sizes {} has none along the reduced dimensions", p,
           x.sizes());

  const Tensor wide = widened(x);
  if (p == 2) return vector_norm(wide, dims, keepdim);
  if (p == 0) return sum(wide != 0, dims, keepdim).to(wide.dtype());
  const Tensor magnitudes = abs(wide);
  if (p == 1) return sum(magnitudes, dims, keepdim);
  if (std::isinf(p)) return p > 0 ? amax(magnitudes, dims, keepdim) : amin(magnitudes, dims, keepdim);
  return power_flat_at_zero(sum(power_flat_at_zero(magnitudes, p), dims, keepdim), 1 / p);
}

/// In the compute dtype, since `eps` is zero in float16.
Tensor unit_vectors(const Op& op, const Tensor& x, const NormalizeOptions& options) {
  const Tensor wide = x.is_floating_point() ? widened(x) : x;
  return wide / p_norm(op, wide, options.p, options.dim, /*keepdim=*/true).clamp_min(options.eps);
}

}  // namespace

Tensor Tensor::norm(double p, const Dims& dims, bool keepdim) const {
  const Op op("norm", {*this}, {}, Op::kComposed);
  return p_norm(op, *this, p, dims, keepdim).to(sum_dtype(*this));
}

Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  const Op op("normalize", {x}, {}, Op::kComposed);
  return unit_vectors(op, x, options).to(sum_dtype(x));
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim, double eps) {
  const Op op("cosine_similarity", {a, b}, {}, Op::kComposed);
  op.check(eps >= 0, "eps cannot be negative, but is {}", eps);
  const Dims common = op.broadcast(a.sizes(), b.sizes());
  const int64_t along = op.wrap_dim(dim, std::ssize(common));
  const auto directions = [&](const Tensor& x) {
    // Only the vectors' own dimension is broadcast, so that each vector is divided once.
    Dims sizes = x.sizes();
    while (sizes.size() < common.size()) sizes.insert(0, 1);
    if (!sizes.empty()) sizes[along] = common[along];
    return unit_vectors(op, x.expand(sizes), {.dim = along, .eps = eps});
  };
  const Tensor first = directions(a);
  return sum(first * directions(b), along).to(promote_types(sum_dtype(a), sum_dtype(b)));
}

}  // namespace ramet
