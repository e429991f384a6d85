#pragma once

#include <ramet/core/tensor.h>

namespace ramet::nn {

/// A tensor that training changes. Assigning one `Parameter` to another ties them.
class Parameter : public Tensor {
 public:
  /// An absent parameter.
  Parameter() = default;
  /// Keeps the handle of a leaf, and detaches any other tensor.
  Parameter(const Tensor& value, bool requires_grad = true);
};

/// A tensor that is saved with the parameters but has no gradient, such as a running mean.
class Buffer : public Tensor {
 public:
  /// An absent buffer.
  Buffer() = default;
  /// Keeps the handle, unless the tensor takes part in autograd: then it is detached.
  Buffer(const Tensor& value);
};

}  // namespace ramet::nn
