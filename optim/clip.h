#pragma once

// Neither function waits for the device, and their sums do not depend on the number of threads. Gradients
// may be sparse, missing, or on several devices.

#include <ramet/core/tensor.h>

namespace ramet::optim {

/// The Euclidean norm of all gradients together, as one value on the first gradient's device: float64 if a
/// gradient is, else float32.
Tensor grad_norm(const std::vector<Tensor>& parameters);

/// Scales the gradients so that `grad_norm` is at most `max_norm`. Returns the norm they had.
Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm);

}  // namespace ramet::optim
