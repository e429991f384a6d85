// Elementwise ops that are made of others.

#include <ramet/core/op.h>
#include <ramet/core/ops.h>

#include <cmath>

namespace ramet {
namespace {

double largest_finite(DType dtype) {
  switch (dtype) {
    case kFloat16: return 0x1.ffcp15;
    case kBFloat16: return 0x1.fep127;
    case kFloat32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

void check_masks(std::string_view name, const Tensor& a, const Tensor& b) {
  const Op op(name, {a, b}, {}, Op::kComposed);
  op.check(a.dtype() == kBool && b.dtype() == kBool, "it takes bool tensors, but one is {}",
           (a.dtype() == kBool ? b : a).dtype());
  op.broadcast(a.sizes(), b.sizes());
}

}  // namespace

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> posinf, std::optional<double> neginf) {
  const Op op("nan_to_num", {x}, {}, Op::kComposed);
  if (!x.is_floating_point()) return x.clone();
  const double largest = largest_finite(x.dtype());
  return x.masked_fill(isnan(x), nan)
      .masked_fill(x == HUGE_VAL, posinf.value_or(largest))
      .masked_fill(x == -HUGE_VAL, neginf.value_or(-largest));
}

// In these two, each branch gets only its own half of the line. With `where`, the other's zero gradient would
// meet an infinity.

Tensor elu(const Tensor& x, double alpha) {
  const Op op("elu", {x}, {{"alpha", Scalar(alpha)}});
  op.check_floating(x);
  return op.done(add(relu(x), expm1(x.clamp_max(0)), alpha));
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  const Op op("prelu", {x, weight});
  op.check_floating(x);
  op.check_floating(weight, "the weight");
  const int64_t channels = x.dim() > 1 ? x.size(1) : 1;
  op.check(weight.dim() <= 1 && (weight.numel() == 1 || weight.numel() == channels),
           "the weight must hold one slope, or one for each of the {} channels of {}, but has sizes {}",
           channels, x.sizes(), weight.sizes());
  Dims sizes = Dims::filled(x.sizes().size(), 1);
  if (x.dim() > 1) sizes[1] = weight.numel();
  return op.done(relu(x) + (x.clamp_max(0) * weight.reshape(sizes)).to(x.dtype()));
}

Tensor glu(const Tensor& x, int64_t dim) {
  const Op op("glu", {x}, {}, Op::kComposed);
  op.check_floating(x);
  op.check(x.dim() > 0, "the tensor has no dimensions");
  const int64_t size = x.size(op.wrap_dim(dim, x.dim()));
  op.check(size % 2 == 0, "dimension {} of sizes {} cannot be halved", dim, x.sizes());
  const std::vector<Tensor> halves = x.split_with_sizes({size / 2, size / 2}, dim);
  return halves[0] * sigmoid(halves[1]);
}

Tensor operator&(const Tensor& a, const Tensor& b) {
  check_masks("operator&", a, b);
  return logical_and(a, b);
}

Tensor operator|(const Tensor& a, const Tensor& b) {
  check_masks("operator|", a, b);
  return logical_or(a, b);
}

Tensor operator^(const Tensor& a, const Tensor& b) {
  check_masks("operator^", a, b);
  return logical_xor(a, b);
}

Tensor operator~(const Tensor& x) {
  check_masks("operator~", x, x);
  return logical_not(x);
}

}  // namespace ramet
