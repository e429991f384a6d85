#pragma once

// What the ops that sort, select and draw have in common.

#include <ramet/core/kernels/ordering.h>
#include <ramet/core/op.h>

namespace ramet {

/// `kernels::take_distinct` as a part of `op`, with gradients of any order. `rows` may have any strides.
Tensor taken_at(Op& op, const Tensor& rows, const Tensor& positions);

/// `kernels::find_intervals`.
Tensor intervals_of(const Tensor& values, const Tensor& ends);

/// Fails with `complaint`, which is a literal, if any of the bool `faults` is true. A GPU reports that when
/// the host next waits.
void reject_faults(const Op& op, const Tensor& faults, std::string_view complaint);

/// What a dry run takes for a size that it cannot read.
struct AssumedSize {
  int64_t size;
  std::string_view as_if;  // "every element is selected"
};
/// Reads the one int64 of `size`, by which `op` sizes its result.
int64_t size_from_values(const Op& op, const Tensor& size, const AssumedSize& assumed);

}  // namespace ramet
