#pragma once

// Direct convolutions for the cases that oneDNN is slow at. The kernels are those of kernels/products.h, for
// any mix of float32 and bfloat16.

#include <ramet/core/kernels/products.h>

namespace ramet::cpu {

/// Whether the input has so few channels, like a first layer's, that the next two kernels apply.
bool has_thin_input(const Tensor& weight, const kernels::ConvGeometry& geometry);
void thin_conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const kernels::ConvGeometry& geometry);
void thin_conv_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                               const kernels::ConvGeometry& geometry);

/// Whether the filters are 1x1 with no padding, which makes the next three kernels matrix products.
bool is_pointwise(const Tensor& weight, const kernels::ConvGeometry& geometry);
void pointwise_conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                    const kernels::ConvGeometry& geometry);
void pointwise_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                              const kernels::ConvGeometry& geometry);
void pointwise_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                               const kernels::ConvGeometry& geometry);

/// For each group, the product [filters, pixels] @ [pixels, patch size]. It also takes float16.
void patch_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                           const kernels::ConvGeometry& geometry);

}  // namespace ramet::cpu
