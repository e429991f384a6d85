#pragma once

// The kernels that put attention's sequences into the form that cuDNN takes, and back.

#include <ramet/core/kernels/attention.h>

namespace ramet::cuda {

/// Whether a tensor has a row for each query or for each key.
enum class Side : uint8_t { Queries, Keys };

/// Fills the contiguous `padded` [sequences, heads, positions, columns] from `whole` [batch, heads, time,
/// dim], with one entry for each sequence from `first_sequence` on, and zeros wherever it is larger.
void gather_sequences(const Tensor& padded, const Tensor& whole, const kernels::AttentionInputs& inputs,
                      int64_t first_sequence, Side side);
/// The inverse, which leaves the padding of `whole` as it is.
void scatter_sequences(const Tensor& whole, const Tensor& padded, const kernels::AttentionInputs& inputs,
                       int64_t first_sequence, Side side);

/// The int32 lengths of `count` sequences. An empty one gets a length of 1, so that no row is wholly hidden.
Tensor sequence_lengths(const kernels::AttentionInputs& inputs, int64_t first_sequence, int64_t count,
                        Side side);

/// A seed for cuDNN's dropout in element 0 and an offset in element 2, since each must be aligned. The seed
/// comes from the stream's key and from `first_weight`, the place of the part's first weight in the whole
/// draw.
Tensor dropout_seed(const kernels::AttentionInputs& inputs, uint64_t first_weight);

}  // namespace ramet::cuda
