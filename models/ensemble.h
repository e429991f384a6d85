#pragma once

#include <ramet/core/tensor.h>

namespace ramet::models {

/// A model that holds several members. Its `forward` combines them, and training gives each its own loss.
class Ensemble {
 public:
  virtual ~Ensemble() = default;

  /// [N, members, outputs]
  virtual Tensor member_outputs(const Tensor& inputs) const = 0;
  /// What `forward` makes of those: [N, outputs].
  virtual Tensor combine(const Tensor& members) const = 0;
};

}  // namespace ramet::models
