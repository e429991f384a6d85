#pragma once

#include <ramet/core/ops/feed_forward.h>
#include <ramet/nn/linear.h>

namespace ramet::nn {

/// second(activation(first(x))), through the fused op of the same name unless a layer has an adapter or a
/// `forward` of its own.
Tensor feed_forward(const Tensor& x, const Child<Linear>& first, Activation activation,
                    const Child<Linear>& second);

}  // namespace ramet::nn
