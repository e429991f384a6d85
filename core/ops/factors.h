#pragma once

// What the ops that multiply matrices share.

#include <ramet/core/kernels/matmul.h>

namespace ramet {

/// `x` as the kernels take it: outside the graph, in `dtype`, and row-major or column-major.
Tensor as_factor(const Tensor& x, DType dtype);
/// The same for a tensor that will only be the right factor, which the device may not need a rounded copy of.
Tensor as_weight_factor(const Tensor& weight, DType dtype);

/// `x` [..., columns] as one matrix.
Tensor as_matrix(const Tensor& x);

/// a @ b, in a new tensor whose `sizes` are those of the product up to a reshape. Any of them may be empty.
Tensor multiply_factors(const Dims& sizes, DType dtype, const Tensor& a, const Tensor& b);

}  // namespace ramet
