#pragma once

// A batch norm and what follows it, as one op that reads and writes less. Results and state are those of the
// separate calls, up to rounding. A subclass with a `forward` of its own is called by itself.

#include <ramet/nn/child.h>
#include <ramet/nn/normalization.h>

namespace ramet::nn {

/// relu(norm(x))
Tensor batch_norm_relu(const Tensor& x, const Child<BatchNorm>& norm);

/// relu(norm(x) + residual)
Tensor batch_norm_add_relu(const Tensor& x, const Child<BatchNorm>& norm, const Tensor& residual);

/// pool(relu(norm(x))). A `MaxPool2d` joins the op, any other module is called, and an absent one is skipped.
Tensor batch_norm_relu_pool(const Tensor& x, const Child<BatchNorm>& norm, const Child<Module>& pool);

}  // namespace ramet::nn
