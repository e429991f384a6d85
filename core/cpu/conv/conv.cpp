// Convolutions. The shapes and the processor decide between our own kernels and oneDNN's.

#include <ramet/core/cpu/conv/direct_conv.h>
#include <ramet/core/cpu/conv/onednn_conv.h>
#include <ramet/core/cpu/conv/winograd.h>
#include <ramet/core/cpu/matmul/plain_products.h>
#include <ramet/core/cpu/runtime/onednn.h>

namespace ramet::cpu {
namespace {

using kernels::ConvGeometry;

/// Winograd's in float32 keep up with direct ones in bfloat16, unless those have a matrix unit.
bool suits_our_kernels(const Tensor& factor) {
  return factor.dtype() == kFloat32 || (factor.dtype() == kBFloat16 && !has_matrix_unit());
}

void conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
          const ConvGeometry& geometry) {
  if (x.dtype() == kFloat64) return plain_conv(y, x, weight, bias, geometry);
  if (suits_our_kernels(x)) {
    if (suits_winograd(y, weight, geometry)) return winograd_conv(y, x, weight, bias, geometry);
    if (has_thin_input(weight, geometry)) return thin_conv(y, x, weight, bias, geometry);
    if (is_pointwise(weight, geometry)) return pointwise_conv(y, x, weight, bias, geometry);
  }
  onednn_conv(y, x, weight, bias, geometry);
}

void conv_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                         const ConvGeometry& geometry) {
  if (grad_y.dtype() == kFloat64) return plain_conv_input_gradient(grad_x, grad_y, weight, geometry);
  if (suits_our_kernels(grad_y)) {
    if (suits_winograd(grad_x, weight, geometry))
      return winograd_input_gradient(grad_x, grad_y, weight, geometry);
    if (is_pointwise(weight, geometry)) return pointwise_input_gradient(grad_x, grad_y, weight, geometry);
  }
  onednn_input_gradient(grad_x, grad_y, weight, geometry);
}

void conv_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                          const ConvGeometry& geometry) {
  if (grad_y.dtype() == kFloat64) return plain_conv_weight_gradient(grad_weight, grad_y, x, geometry);
  if (suits_our_kernels(x)) {
    if (suits_winograd(grad_y, grad_weight, geometry))
      return winograd_weight_gradient(grad_weight, grad_y, x, geometry);
    if (has_thin_input(grad_weight, geometry))
      return thin_conv_weight_gradient(grad_weight, grad_y, x, geometry);
    // Threads share a matmul by its result, which must be large, and patches by the batch. Copying those pays
    // where they are made of long runs and used for many filters.
    const int64_t channels = std::min(grad_weight.size(0), grad_weight.size(1));
    if (channels > 128 && is_pointwise(grad_weight, geometry))
      return pointwise_weight_gradient(grad_weight, grad_y, x, geometry);
    if (channels >= 32 && geometry.groups == 1)
      return patch_weight_gradient(grad_weight, grad_y, x, geometry);
  }
  if (!onednn_weight_gradient(grad_weight, grad_y, x, geometry))
    patch_weight_gradient(grad_weight, grad_y, x, geometry);
}

RAMET_REGISTER_KERNEL(conv, CPU, conv);
RAMET_REGISTER_KERNEL(conv_input_gradient, CPU, conv_input_gradient);
RAMET_REGISTER_KERNEL(conv_weight_gradient, CPU, conv_weight_gradient);

}  // namespace
}  // namespace ramet::cpu
