#include <ramet/nn/parameter.h>

namespace ramet::nn {

Parameter::Parameter(const Tensor& value, bool requires_grad)
    : Tensor(value.is_variable() && !value.is_leaf() ? value.detach() : value) {
  if (defined()) set_requires_grad(requires_grad);
}

Buffer::Buffer(const Tensor& value) : Tensor(value.is_variable() ? value.detach() : value) {}

}  // namespace ramet::nn
