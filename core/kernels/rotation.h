#pragma once

#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/kernels/strided_shape.h>

namespace ramet::kernels {

/// Turns each pair of features i and i + dim / 2 by its angle, or `backwards`. `out` and `x` are [..., time,
/// dim] with a last stride of 1. `cos` and `sin` are contiguous [time, dim / 2], in their compute dtype.
/// It gives the bits of the separate ops, whose backward rounds each term to the dtype of `x`.
inline constinit Kernel<void(const Tensor& out, const Tensor& x, const Tensor& cos, const Tensor& sin,
                             bool backwards)>
    rotation{"rotation"};

/// Walks the rows of `out`, of `x` and of the two tables.
inline StridedShape<3> rotated_rows(const Tensor& out, const Tensor& x) {
  const size_t dims = out.sizes().size() - 1;
  Dims in_tables = Dims::filled(dims, 0);
  in_tables.back() = out.size(-1) / 2;
  return {out.sizes().slice(0, dims), {out.strides().slice(0, dims), x.strides().slice(0, dims), in_tables}};
}

}  // namespace ramet::kernels
