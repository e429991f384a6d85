#pragma once

// The kernels of kernels/products.h for float64, as plain loops that share no code with the tuned path.

#include <ramet/core/kernels/products.h>

namespace ramet::cpu {

void plain_matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias);
void plain_conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                const kernels::ConvGeometry& geometry);
void plain_conv_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                               const kernels::ConvGeometry& geometry);
void plain_conv_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                                const kernels::ConvGeometry& geometry);

}  // namespace ramet::cpu
