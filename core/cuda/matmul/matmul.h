#pragma once

#include <ramet/core/tensor.h>

namespace ramet::cuda {

enum class Existing : uint8_t { Replace, Add };

/// out = a @ b, or out += a @ b. It takes what `kernels::matmul` does, and `out` may have gaps between its
/// rows and between its matrices.
void multiply(const Tensor& out, const Tensor& a, const Tensor& b, Existing existing = Existing::Replace);

}  // namespace ramet::cuda
