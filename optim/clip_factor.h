#pragma once

#include <ramet/core/tensor.h>

namespace ramet::optim {

/// What `clip_grad_norm_` would multiply the gradients by, as one float64.
Tensor clip_factor(const std::vector<Tensor>& parameters, double max_norm);
/// The same for gradients of this norm.
Tensor factor_for(const Tensor& norm, double max_norm);

}  // namespace ramet::optim
