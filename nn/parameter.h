#pragma once

#include <ramet/core/tensor.h>

namespace ramet::nn {
class AnyChild;
class Buffer;
class Module;
class Parameter;
}  // namespace ramet::nn

namespace ramet::detail {

// Copy constructors report their sources, which is how a member that `fields` leaves out is found.
void note_copied(const nn::Parameter& source);
void note_copied(const nn::Buffer& source);
void note_copied(const nn::AnyChild& source);
void note_copied(const nn::Module& source);

}  // namespace ramet::detail

namespace ramet::nn {

/// A tensor that training changes. Assigning one `Parameter` to another ties them.
class Parameter : public Tensor {
 public:
  /// An absent parameter.
  Parameter() = default;
  /// Keeps the handle of a leaf, and detaches any other tensor.
  Parameter(const Tensor& value, bool requires_grad = true);
  Parameter(const Parameter& other) : Tensor(other) { detail::note_copied(other); }
  Parameter(Parameter&&) noexcept = default;
  Parameter& operator=(const Parameter&) = default;
  Parameter& operator=(Parameter&&) noexcept = default;
  ~Parameter() = default;
};

/// A tensor that is saved with the parameters but has no gradient, such as a running mean.
class Buffer : public Tensor {
 public:
  /// An absent buffer.
  Buffer() = default;
  /// Keeps the handle, unless the tensor takes part in autograd: then it is detached.
  Buffer(const Tensor& value);
  Buffer(const Buffer& other) : Tensor(other) { detail::note_copied(other); }
  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(const Buffer&) = default;
  Buffer& operator=(Buffer&&) noexcept = default;
  ~Buffer() = default;
};

}  // namespace ramet::nn
