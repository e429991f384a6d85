// Ops that find, read or write the elements where a mask is true.

#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/ordering_support.h>

namespace ramet {
namespace {

Tensor coordinates_of_true(const Op& op, const Tensor& mask) {
  const Tensor flags = mask.contiguous();
  const int64_t count = size_from_values(op, sum(flags), {flags.numel(), "every element is selected"});
  Tensor out = empty({count, flags.dim()}, {kInt64, flags.device()});
  if (out.numel() > 0) kernels::find_true(out, flags);
  return out;
}

/// The sizes that `x` and `mask` broadcast to.
Dims sizes_under_mask(const Op& op, const Tensor& x, const Tensor& mask) {
  op.check(mask.dtype() == kBool, "the mask must have the dtype bool, but has {}", mask.dtype());
  return op.broadcast(x.sizes(), mask.sizes());
}

Tensor as_one_row(const Tensor& x) { return x.contiguous().view({1, x.numel()}); }

/// The host never learns how many elements are true, so this runs on `meta` and in a CUDA graph.
Tensor scattered_under_mask(Op& op, const Tensor& x, const Tensor& mask, const Tensor& source) {
  const Dims sizes = sizes_under_mask(op, x, mask);
  op.check(source.dtype() == x.dtype(), "the source must have the tensor's dtype {}, but has {}", x.dtype(),
           source.dtype());
  const Tensor flags = as_one_row(mask.expand(sizes)).to(kInt64);
  const Tensor numbers = cumsum(flags, 1).mul_(flags).sub_(1);
  reject_faults(op, numbers >= source.numel(), "the source has no element left for a true one of the mask");
  return where(mask, taken_at(op, as_one_row(source), numbers).view(sizes), x);
}

}  // namespace

Tensor nonzero(const Tensor& x) {
  const Op op("nonzero", {x});
  return op.done(coordinates_of_true(op, x.dtype() == kBool ? x : x != 0));
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  Op op("masked_select", {x, mask});
  const Dims sizes = sizes_under_mask(op, x, mask);
  const Tensor positions = coordinates_of_true(op, as_one_row(mask.expand(sizes)).squeeze(0));
  return op.done(taken_at(op, as_one_row(x.expand(sizes)), as_one_row(positions)).squeeze(0));
}

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  Op op("masked_scatter", {x, mask, source});
  return op.done(scattered_under_mask(op, x, mask, source));
}

const Tensor& Tensor::masked_scatter_(const Tensor& mask, const Tensor& source) const {
  Op op("masked_scatter_", {*this, mask, source});
  op.check(sizes_under_mask(op, *this, mask) == sizes(),
           "a mask of sizes {} does not fit a tensor of sizes {}", mask.sizes(), sizes());
  const auto compute = [&](const Tensor& x) { return scattered_under_mask(op, x, mask, source); };
  return op.in_place(
      *this, source.requires_grad(), [&] { kernels::copy(device(), *this, compute(*this)); }, compute);
}

Tensor Tensor::nonzero() const { return ramet::nonzero(*this); }
Tensor Tensor::masked_select(const Tensor& mask) const { return ramet::masked_select(*this, mask); }
Tensor Tensor::masked_scatter(const Tensor& mask, const Tensor& source) const {
  return ramet::masked_scatter(*this, mask, source);
}

}  // namespace ramet
