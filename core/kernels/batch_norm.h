#pragma once

#include <ramet/core/kernels/normalization.h>

namespace ramet::kernels {

// Batch norm has statistics for each column. Each direction sums in one kernel and applies in another, so
// that replicas can combine their sums in between.

/// `variance` is the mean squared deviation.
inline constinit Kernel<void(const Tensor& mean, const Tensor& variance, const Tensor& x)> column_moments{
    "column_moments"};

inline constinit Kernel<void(const Tensor& y, const Tensor& x, const Normalizer& normalizer)> batch_norm{
    "batch_norm"};

inline constinit Kernel<void(const Tensor& grad_weight, const Tensor& grad_bias, const Tensor& grad_y,
                             const Tensor& x, const Normalizer& normalizer)>
    batch_norm_parameter_gradients{"batch_norm_parameter_gradients"};

/// `share` is 1 / rows where the statistics came from `x`, and 0 where they are constants.
inline constinit Kernel<void(const Tensor& grad_x, const Tensor& grad_y, const Tensor& x,
                             const Normalizer& normalizer, const Tensor& grad_weight, const Tensor& grad_bias,
                             double share)>
    batch_norm_input_gradient{"batch_norm_input_gradient"};

}  // namespace ramet::kernels
