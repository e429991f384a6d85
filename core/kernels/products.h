#pragma once

// Convolutions. The two factors have one floating dtype, the result has that or float32,
// and the optional contiguous `bias` has their compute dtype. No tensor is empty.

#include <ramet/core/kernels/dispatch.h>

namespace ramet::kernels {

/// Index 0 is the height and 1 the width.
struct ConvGeometry {
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> padding;
  std::array<int64_t, 2> dilation;
  int64_t groups;
};

// Images and weights have four dimensions and are channels-last.

inline constinit Kernel<void(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                             const ConvGeometry& geometry)>
    conv{"conv"};

inline constinit Kernel<void(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                             const ConvGeometry& geometry)>
    conv_input_gradient{"conv_input_gradient"};

inline constinit Kernel<void(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                             const ConvGeometry& geometry)>
    conv_weight_gradient{"conv_weight_gradient"};

}  // namespace ramet::kernels
