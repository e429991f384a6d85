#pragma once

#include <ramet/core/tensor.h>

namespace ramet::nn {

inline DType gradient_sum_dtype(const Tensor& parameter) {
  return promote_types(parameter.dtype(), kFloat32);
}

/// Whether `GradientReducer` copies this parameter's dense gradient into a buffer that it keeps. That pays
/// for a small one, and a 16-bit one must be widened. Any other is summed where backward wrote it.
inline bool packs_gradient(const Tensor& parameter) {
  constexpr int64_t kFewestBytesAlone = int64_t{1} << 20;
  return parameter.nbytes() < kFewestBytesAlone || parameter.dtype() != gradient_sum_dtype(parameter);
}

}  // namespace ramet::nn
