#pragma once

// What other ops need in order to take sparse tensors.

#include <ramet/core/op.h>

namespace ramet {

/// a + factor * b, where at least one is sparse. The result is sparse if both are.
Tensor add_sparse(const Op& op, const Operand& a, const Operand& b, Scalar factor);
const Tensor& add_sparse_in_place(const Op& op, const Tensor& self, const Operand& other, Scalar factor);

/// The tensor in `sparse`, after checking that it is sparse and that `factor` is a single value.
const Tensor& checked_for_scaling(const Op& op, const Operand& sparse, const Operand& factor);

/// The positions, in ascending order, at which a bool vector is true.
Tensor true_positions(const Tensor& mask);

}  // namespace ramet
