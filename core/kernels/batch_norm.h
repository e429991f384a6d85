#pragma once

// Batch norm, and what may follow it in the same pass. `x`, `y`, the residual and their gradients are dense,
// of one dtype, not empty, and read in memory order as [rows, channels]. Tensors with a number for each
// channel are contiguous, in the compute dtype.
//
// Each direction sums in one kernel and applies in another, so that replicas can combine their sums in
// between.

#include <ramet/core/kernels/pooling.h>

namespace ramet::kernels {

/// The rows of `statistics`, which is [kStatistics, channels]. y = (x - mean) * scale + shift.
enum Statistic : uint8_t { kMean, kVariance, kInverseStd, kScale, kShift, kStatistics };

/// Each of the tensors may be undefined.
struct BatchNormLayer {
  Tensor weight;
  Tensor bias;
  double eps = 0;
  /// They move by `momentum` towards the mean and `unbiasing` times the variance.
  Tensor running_mean;
  Tensor running_var;
  double momentum = 0;
  double unbiasing = 1;
  Tensor batches;  // One int64, which grows by 1.
};

/// All that follows from the moments of a channel.
template <class Real>
class StatisticsWriter {
 public:
  /// `address(tensor)` is a `void*`, null for an undefined tensor.
  template <class Address>
  StatisticsWriter(const Tensor& statistics, const BatchNormLayer& layer, const Address& address)
      : channels_(statistics.size(1)),
        statistics_(static_cast<Real*>(address(statistics))),
        weight_(static_cast<Real*>(address(layer.weight))),
        bias_(static_cast<Real*>(address(layer.bias))),
        running_mean_(static_cast<Real*>(address(layer.running_mean))),
        running_var_(static_cast<Real*>(address(layer.running_var))),
        batches_(static_cast<int64_t*>(address(layer.batches))),
        eps_(layer.eps),
        momentum_(layer.momentum),
        unbiasing_(layer.unbiasing) {}

  RAMET_INLINE void write(int64_t channel, double mean, double variance) const {
    // All reads come before the first write, so that a GPU waits for them once.
    const double weight = weight_ != nullptr ? weight_[channel] : 1;
    const Real bias = bias_ != nullptr ? bias_[channel] : 0;
    const Real old_mean = running_mean_ != nullptr ? running_mean_[channel] : 0;
    const Real old_var = running_var_ != nullptr ? running_var_[channel] : 0;
    if (batches_ != nullptr && channel == 0) ++*batches_;
    if (running_mean_ != nullptr) running_mean_[channel] = moved_towards(old_mean, mean);
    if (running_var_ != nullptr) running_var_[channel] = moved_towards(old_var, variance * unbiasing_);
    const double inverse_std = 1 / std::sqrt(variance + eps_);
    Real* column = statistics_ + channel;
    column[kMean * channels_] = static_cast<Real>(mean);
    column[kVariance * channels_] = static_cast<Real>(variance);
    column[kInverseStd * channels_] = static_cast<Real>(inverse_std);
    column[kScale * channels_] = static_cast<Real>(inverse_std * weight);
    column[kShift * channels_] = bias;
  }

  /// From the sum of `rows` values and that of their squares, both measured from `origin`.
  RAMET_INLINE void write_from_sums(int64_t channel, double origin, double sum, double squares,
                                    double rows) const {
    const double offset = sum / rows;
    write(channel, origin + offset, functors::larger(squares / rows - offset * offset, 0.0));
  }

 private:
  RAMET_INLINE Real moved_towards(Real running, double value) const {
    return static_cast<Real>((1 - momentum_) * running + momentum_ * value);
  }

  int64_t channels_;
  Real* statistics_;
  const Real* weight_;
  const Real* bias_;
  Real* running_mean_;
  Real* running_var_;
  int64_t* batches_;
  double eps_;
  double momentum_;
  double unbiasing_;
};

inline constinit Kernel<void(const Tensor& statistics, const Tensor& x, const BatchNormLayer& layer)>
    batch_norm_measure{"batch_norm_measure"};

/// The same from moments that are known. They may be rows of `statistics`.
inline constinit Kernel<void(const Tensor& statistics, const Tensor& mean, const Tensor& variance,
                             const BatchNormLayer& layer)>
    batch_norm_adopt{"batch_norm_adopt"};

/// The size of a uint8 tensor with a bit for each element, from the lowest bit of its first byte on.
constexpr int64_t bytes_for_bits(int64_t elements) { return (elements + 15) / 16 * 2; }

/// Normalises, adds `residual` if it is defined, and rectifies if `relu`. `zeroed`, if defined, gets a bit
/// for each element, set where the ReLU stopped it.
inline constinit Kernel<void(const Tensor& y, const Tensor& zeroed, const Tensor& x, const Tensor& statistics,
                             const Tensor& residual, bool relu)>
    batch_norm{"batch_norm"};

/// Normalises, rectifies and pools. The first two keep or reverse the order within a channel, so it picks
/// each window's winner from `x` and normalises only that. `picked`, if defined, gets those elements of `x`.
inline constinit Kernel<void(const Tensor& y, const Tensor& winners, const Tensor& picked, const Tensor& x,
                             const Tensor& statistics, const PoolGeometry& geometry)>
    batch_norm_max_pool{"batch_norm_max_pool"};

/// The gradient of `y`, and how it gets back to the batch norm's own result.
struct BatchNormOutputGradient {
  Tensor grad;
  Tensor second_term;  // If defined, it is added to `grad`, and the sum rounded to their dtype.
  bool relu = false;
  Tensor zeroed;  // Without it, `x` tells where the ReLU stops the gradient.
};

/// `passed`, if defined, gets the gradient that reaches the batch norm's own result. It may be `output.grad`,
/// and a second term needs it.
inline constinit Kernel<void(const Tensor& grad_weight, const Tensor& grad_bias, const Tensor& passed,
                             const BatchNormOutputGradient& output, const Tensor& x,
                             const Tensor& statistics)>
    batch_norm_parameter_gradients{"batch_norm_parameter_gradients"};

/// grad_x = scale * (grad - share * (grad_bias + grad_weight * (x - mean) * inverse_std))
struct BatchNormBackward {
  Tensor x;
  Tensor statistics;
  Tensor grad_weight;
  Tensor grad_bias;
  double share = 0;  // 1 / rows where the statistics came from `x`, and 0 where they are constants.
};

/// With `relu`, `grad` has yet to pass the ReLU. `grad_x` may be `grad`.
inline constinit Kernel<void(const Tensor& grad_x, const Tensor& grad, bool relu,
                             const BatchNormBackward& backward)>
    batch_norm_input_gradient{"batch_norm_input_gradient"};

/// `grad` has the pooled sizes, and has passed the ReLU.
inline constinit Kernel<void(const Tensor& grad_x, const Tensor& grad, const Tensor& winners,
                             const PoolGeometry& geometry, const BatchNormBackward& backward)>
    batch_norm_max_pool_backward{"batch_norm_max_pool_backward"};

}  // namespace ramet::kernels
