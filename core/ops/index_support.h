#pragma once

#include <ramet/core/kernels/indexing.h>
#include <ramet/core/op.h>

namespace ramet {

/// `indices` as contiguous int64, with every value checked against `range`.
Tensor checked_indices(const Op& op, const Tensor& indices, const kernels::IndexRange& range);

}  // namespace ramet
