#pragma once

// Arithmetic on sizes and strides.

#include <ramet/core/tensor.h>

#include <optional>

namespace ramet {

Dims dense_strides(const Dims& sizes, MemoryFormat format = MemoryFormat::Contiguous);
/// Strides without gaps that lay the dimensions out in `order`, outermost first.
Dims strides_in_order(const Dims& sizes, const Dims& order);
/// The dimensions from the largest stride to the smallest.
Dims memory_order(const Dims& sizes, const Dims& strides);
/// Strides without gaps in the tensor's own memory order.
Dims dense_strides_like(const Tensor& tensor);

/// Whether both address the same elements; the stride of a dimension of size 1 does not matter.
bool same_strides(const Dims& sizes, const Dims& a, const Dims& b);
/// Whether the elements fill one block of memory, in any order of the dimensions.
bool is_dense(const Tensor& tensor);
/// Whether several of its elements are one in memory, as after `expand`.
bool repeats_elements(const Tensor& tensor);

/// The sizes that both broadcast to, if there are any.
std::optional<Dims> broadcast_sizes(const Dims& a, const Dims& b);
/// The strides that show `tensor` broadcast to `sizes`.
Dims broadcast_strides(const Tensor& tensor, const Dims& sizes);
/// The strides that show the same elements in the same order with `sizes`, if there are any.
std::optional<Dims> view_strides(const Tensor& tensor, const Dims& sizes);

}  // namespace ramet
