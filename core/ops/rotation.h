#pragma once

#include <ramet/core/tensor.h>

namespace ramet {

/// Turns each pair of features i and i + dim / 2 of `x` [..., time, dim] by an angle, whose `cos` and `sin`
/// are [time, dim / 2]. The result has the dtype of `x`.
Tensor rotate_pairs(const Tensor& x, const Tensor& cos, const Tensor& sin);

}  // namespace ramet
