#pragma once

// The kernels of optimizers and clipping. Each takes many tensors of one device at once, so that small ones
// share a launch. All tensors are dense and are walked in memory order.

#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/kernels/update_rules.h>

#include <span>

namespace ramet::kernels {

struct UpdateOperands {
  Tensor parameter;
  /// In the parameter's dtype and memory order.
  Tensor gradient;
  /// In the compute dtype and the parameter's memory order; undefined where the rule has no use for a slot.
  std::array<Tensor, functors::kUpdateSlots> state;
  /// For a sparse update: the distinct rows (int64) of the contiguous parameter that `gradient` holds.
  Tensor rows;
  /// Counts this parameter's updates, the present one included.
  int64_t step;
  /// Optional, for clipping: one float64 that multiplies the gradient.
  Tensor gradient_scale = {};
  /// Optional, for a float32 parameter: gets the new values in bfloat16, in the same memory order.
  Tensor rounded = {};
};

template <class Settings>
using UpdateKernel =
    Kernel<void(Device device, std::span<const UpdateOperands> tensors, const Settings& settings)>;

inline constinit UpdateKernel<functors::SgdSettings> sgd_update{"sgd_update"};
inline constinit UpdateKernel<functors::AdamSettings> adam_update{"adam_update"};
inline constinit UpdateKernel<functors::RmspropSettings> rmsprop_update{"rmsprop_update"};
inline constinit UpdateKernel<functors::AdagradSettings> adagrad_update{"adagrad_update"};

/// `total` is one float64. The order of the sum depends on the tensors' sizes alone.
inline constinit Kernel<void(const Tensor& total, std::span<const Tensor> tensors)> sum_of_squares{
    "sum_of_squares"};

/// Multiplies every element by `factor`, which is one float64.
inline constinit Kernel<void(const Tensor& factor, std::span<const Tensor> tensors)> scale_all{"scale_all"};

}  // namespace ramet::kernels
