#include <ramet/core/compressed.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/ops/factors.h>
#include <ramet/core/runtime/bf16_weight_cache.h>
#include <ramet/core/runtime/meta.h>
#include <ramet/core/strides.h>

namespace ramet {
namespace {

Tensor as_compressed_factor(const Tensor& weight, DType dtype) {
  const CompressedMatrix& matrix = *compressed_matrix(weight);
  if (!is_whole_matrix(weight) || matrix.left.defined() || matrix.format == Compression::None ||
      (dtype != kFloat32 && dtype != kBFloat16))
    return as_factor(weight, dtype);
  if (matrix.format == Compression::BFloat16 && dtype == kBFloat16)
    return is_transposed_matrix(weight) ? matrix.blocks.t() : matrix.blocks;
  // A GPU's kernel takes memory for a panel, which then waits in the cache.
  if (weight.is_meta() && planned_device(kMeta).is_cuda()) widen_panel(weight, 0, dtype);
  return weight.detach();
}

}  // namespace

Tensor as_factor(const Tensor& x, DType dtype) {
  Tensor factor = decompressed(Bf16WeightCache::convert(x, dtype));
  const auto lines_along = [&](int64_t inner, int64_t outer) {
    return (factor.stride(inner) == 1 || factor.size(inner) == 1) &&
           (factor.stride(outer) >= factor.size(inner) || factor.size(outer) == 1);
  };
  const bool usable = (lines_along(-1, -2) || lines_along(-2, -1)) && !repeats_elements(factor);
  return usable ? factor : factor.contiguous();
}

Tensor as_weight_factor(const Tensor& weight, DType dtype) {
  if (is_compressed(weight)) return as_compressed_factor(weight, dtype);
  const bool stays_wide =
      dtype == kBFloat16 && weight.dtype() == kFloat32 && kernels::rounds_while_multiplying(weight.device());
  return as_factor(weight, stays_wide ? kFloat32 : dtype);
}

Tensor as_matrix(const Tensor& x) {
  return x.dim() == 2 ? x : x.reshape({x.sizes().slice(0, x.sizes().size() - 1).product(), x.size(-1)});
}

Tensor multiply_factors(const Dims& sizes, DType dtype, const Tensor& a, const Tensor& b) {
  Tensor out = empty(sizes, {dtype, a.device()});
  if (a.numel() == 0 || b.numel() == 0) return out.zero_();
  Dims matrices = a.sizes();
  matrices.back() = b.size(-1);
  kernels::matmul(sizes == matrices ? out : out.view(matrices), a, b, {}, Activation::None);
  return out;
}

}  // namespace ramet
