#pragma once

// Moving a large tensor between a file and a device without ever holding it twice.

#include <ramet/core/tensor.h>

#include <vector>

namespace ramet::io {

/// Views of a few megabytes each, which in this order hold the elements of a dense tensor in logical order.
/// Tensors of the same sizes are cut alike.
std::vector<Tensor> pieces_of(const Tensor& tensor);

/// Takes a tensor and its gaps out of resident memory, if it is a view of a file that is mapped read-only.
void release_pages(const Tensor& tensor);

/// Does `target.copy_(source)` for tensors of the same sizes, and releases each piece of `source` after it.
void copy_in_pieces(const Tensor& target, const Tensor& source);

}  // namespace ramet::io
