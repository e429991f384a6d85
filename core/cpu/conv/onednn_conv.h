#pragma once

// The kernels of kernels/products.h through oneDNN, for any floating dtypes but float64.

#include <ramet/core/kernels/products.h>

namespace ramet::cpu {

void onednn_conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                 const kernels::ConvGeometry& geometry);
void onednn_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                           const kernels::ConvGeometry& geometry);
/// False, with nothing done, if oneDNN has no fast code for it.
bool onednn_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                            const kernels::ConvGeometry& geometry);

}  // namespace ramet::cpu
