#pragma once

// Convolutions with 3x3 filters and a stride of 1 in a quarter of the multiplications, by Winograd's method.
// The kernels are those of kernels/products.h, for any mix of float32 and bfloat16.

#include <ramet/core/kernels/products.h>

namespace ramet::cpu {

/// Whether the method applies, and beats the direct one. `y` is the output or its gradient.
bool suits_winograd(const Tensor& y, const Tensor& weight, const kernels::ConvGeometry& geometry);

void winograd_conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const kernels::ConvGeometry& geometry);
void winograd_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                             const kernels::ConvGeometry& geometry);
void winograd_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                              const kernels::ConvGeometry& geometry);

}  // namespace ramet::cpu
