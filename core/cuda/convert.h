#pragma once

#include <ramet/core/tensor.h>

namespace ramet::cuda {

/// Copies within one GPU, between any strides and dtypes; `source` is broadcast.
void convert_on_gpu(const Tensor& out, const Tensor& source);

}  // namespace ramet::cuda
