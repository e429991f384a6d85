#pragma once

#include <ramet/core/tensor.h>

#include <array>

namespace ramet::optim {

/// Moves the singular values of a matrix towards 1. It divides by max(Frobenius norm, eps), and then repeats
/// X = (a + b A + c A A) X with A = X Xᵀ. On a GPU, float32 is multiplied and returned as bfloat16.
Tensor orthogonalize(const Tensor& matrix, const std::array<double, 3>& coefficients, int64_t steps,
                     double eps);

}  // namespace ramet::optim
