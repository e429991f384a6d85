#pragma once

// Activation checkpointing: less memory for more computation.

#include <ramet/core/tensor.h>

namespace ramet {

/// Returns `function(inputs)`, and keeps only the inputs for backward. Backward calls the function once more,
/// with the same random draws and the same autocast setting, to get what its ops would have saved. The
/// gradients are those of a plain call, also for parameters that the function captures.
///
/// What the function captures must last until backward, and it must run the same ops both times.
Tensor checkpoint(std::function<Tensor(const std::vector<Tensor>&)> function,
                  const std::vector<Tensor>& inputs);
Tensor checkpoint(std::function<Tensor(const Tensor&)> function, const Tensor& input);

/// Whether this thread is in that second call. Code that updates state in its forward, as batch norm does,
/// must then leave it alone.
bool is_recomputing();

}  // namespace ramet
