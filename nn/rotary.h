#pragma once

// Rotary position embeddings (Su et al., 2021).

#include <ramet/core/tensor.h>

namespace ramet::nn {

/// The angle per position of each of `head_dim / 2` pairs of features: 1 / theta^(2i / head_dim).
Tensor rotary_frequencies(int64_t head_dim, double theta = 10000, const TensorOptions& options = {});

/// Turns queries or keys by angles that grow with their position, so that their products depend on distances
/// alone. As in Transformers, feature i is paired with feature i + head_dim / 2. One serves all layers.
class Rotation {
 public:
  /// For `count` positions from `first` on.
  Rotation(const Tensor& frequencies, int64_t first, int64_t count);
  /// For the int64 `positions` [count].
  Rotation(const Tensor& frequencies, const Tensor& positions);

  /// `x` is [..., count, head_dim].
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor cos_;
  Tensor sin_;
};

}  // namespace ramet::nn
