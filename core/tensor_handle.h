#pragma once

#include <ramet/core/tensor.h>

namespace ramet::detail {

/// A tensor's only member, to count its handles or to refer to it weakly.
inline const std::shared_ptr<TensorImpl>& handle_of(const Tensor& tensor) {
  static_assert(std::is_standard_layout_v<Tensor> && sizeof(Tensor) == sizeof(std::shared_ptr<TensorImpl>));
  return reinterpret_cast<const std::shared_ptr<TensorImpl>&>(tensor);
}

}  // namespace ramet::detail
