#pragma once

#include <ramet/core/kernels/strided_shape.h>

namespace ramet::cpu {

/// Copies elements of `out`'s dtype from `source`, if that swaps the two innermost dimensions of `shape` and
/// can be done in blocks. Returns whether it did. Such is a change between channels-last and the logical
/// order.
bool copy_transposed(const Tensor& out, const void* source, const kernels::StridedShape<2>& shape);

}  // namespace ramet::cpu
