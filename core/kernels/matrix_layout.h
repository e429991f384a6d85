#pragma once

#include <ramet/core/tensor.h>

namespace ramet::kernels {

/// A factor of `matmul` as libraries describe one. A dimension of size 1 may have any stride in a tensor;
/// here it has the one that a dense matrix would.
struct MatrixLayout {
  bool row_major;
  int64_t line_stride;   // From one row to the next, or from one column to the next.
  int64_t batch_stride;  // From one matrix to the next.

  auto operator<=>(const MatrixLayout&) const = default;
};

inline MatrixLayout matrix_layout(const Tensor& x) {
  const bool row_major = x.size(-1) == 1 ? x.size(-2) == 1 || x.stride(-2) > 1 : x.stride(-1) == 1;
  const int64_t inner = row_major ? -1 : -2;
  const int64_t outer = row_major ? -2 : -1;
  const int64_t line_stride = x.size(outer) == 1 ? x.size(inner) : x.stride(outer);
  const bool batched = x.dim() == 3 && x.size(0) > 1;
  return {row_major, line_stride, batched ? x.stride(0) : line_stride * x.size(outer)};
}

}  // namespace ramet::kernels
