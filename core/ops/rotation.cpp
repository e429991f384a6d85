#include <ramet/core/fused_op.h>
#include <ramet/core/kernels/rotation.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/ops/rotation.h>

namespace ramet {
namespace {

Tensor decompose_rotation(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  const std::vector<Tensor> halves = x.chunk(2, -1);
  return cat({halves[0] * cos - halves[1] * sin, halves[1] * cos + halves[0] * sin}, -1).to(x.dtype());
}

bool rotation_fits(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  const auto is_table = [&](const Tensor& table) {
    return table.dim() == 2 && table.size(0) == x.size(-2) && 2 * table.size(1) == x.size(-1) &&
           table.dtype() == kernels::compute_dtype(x.dtype()) && !needs_grad(table);
  };
  return x.dim() >= 2 && x.is_floating_point() && x.numel() > 0 && is_table(cos) && is_table(sin);
}

/// The result keeps the memory order, so that heads which were split without a copy also merge without one.
Tensor rotated(const Tensor& x, const Tensor& cos, const Tensor& sin, bool backwards) {
  const Tensor rows = x.stride(-1) == 1 && !repeats_elements(x) ? x : x.contiguous();
  Tensor out = empty_strided(x.sizes(), dense_strides_like(rows), x.options());
  kernels::rotation(out, rows, cos.contiguous(), sin.contiguous(), backwards);
  return out;
}

Tensor fused_rotation(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  Op op("rotate_pairs", {x, cos, sin});
  Tensor out = rotated(x.detach(), cos, sin, /*backwards=*/false);
  if (needs_grad(x)) {
    op.record_differentiable(
        out, {x}, [saved = std::array{op.save(cos), op.save(sin)}](const Tensor& grad, const Node&) {
          if (needs_grad(grad)) return Gradients{fused_rotation(grad, saved[0].get(), -saved[1].get())};
          return Gradients{rotated(grad, saved[0].get(), saved[1].get(), /*backwards=*/true)};
        });
  }
  return out;
}

}  // namespace

Tensor rotate_pairs(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  return FusedOp{decompose_rotation, fused_rotation, rotation_fits}(x, cos, sin);
}

}  // namespace ramet
