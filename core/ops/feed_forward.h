#pragma once

// Linear layers and their activations as one op.

#include <ramet/core/tensor.h>

#include <span>

namespace ramet {

/// What a product can apply to its own result. `GeluTanh` is `gelu` with `GeluApproximation::Tanh`.
enum class Activation : uint8_t { None, Relu, Gelu, GeluTanh };

/// activation(linear(x, weight, bias))
struct FeedForwardLayer {
  Tensor weight;
  Tensor bias = {};
  Activation activation = Activation::None;
};

/// Passes `x` through the layers in turn. It is faster than the separate ops, since each activation and its
/// derivative run inside a product. An observer sees the separate ops.
Tensor feed_forward(const Tensor& x, std::span<const FeedForwardLayer> layers);
inline Tensor feed_forward(const Tensor& x, std::initializer_list<FeedForwardLayer> layers) {
  return feed_forward(x, std::span(layers.begin(), layers.size()));
}

/// The op that `activation` names.
Tensor activate(const Tensor& x, Activation activation);

}  // namespace ramet
