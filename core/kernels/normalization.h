#pragma once

// `x`, `y` and their gradients are dense, of one dtype, and read in memory order as [rows, columns]. Every
// other tensor is contiguous, in the compute dtype.

#include <ramet/core/kernels/dispatch.h>

namespace ramet::kernels {

/// y = (x - mean) * inverse_std * weight + bias
struct Normalizer {
  Tensor mean;
  Tensor inverse_std;
  Tensor weight;  // [columns]
  Tensor bias;    // [columns]
  /// False makes a layer norm an RMS norm: the mean is the constant 0.
  bool centered = true;
};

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
