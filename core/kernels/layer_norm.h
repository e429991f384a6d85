#pragma once

#include <ramet/core/kernels/normalization.h>

namespace ramet::kernels {

// Layer norm has statistics for each row.

/// Also fills the statistics of `normalizer`.
inline constinit Kernel<void(const Tensor& y, const Tensor& x, const Normalizer& normalizer, double eps)>
    layer_norm{"layer_norm"};

inline constinit Kernel<void(const Tensor& grad_weight, const Tensor& grad_bias, const Tensor& grad_y,
                             const Tensor& x, const Normalizer& normalizer)>
    layer_norm_parameter_gradients{"layer_norm_parameter_gradients"};

inline constinit Kernel<void(const Tensor& grad_x, const Tensor& grad_y, const Tensor& x,
                             const Normalizer& normalizer)>
    layer_norm_input_gradient{"layer_norm_input_gradient"};

}  // namespace ramet::kernels
