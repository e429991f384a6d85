#pragma once

// The step between the matrix products of `tiled_attention`.

#include <ramet/core/kernels/attention.h>

namespace ramet::cuda {

/// The queries [first_query, first_query + queries) of every head, against the keys [first_key, first_key +
/// keys).
///
/// A tile's matrices hold one row for each batch entry, head and query, in that order, with one distance
/// between all rows. Scores and gradients come in the compute dtype, and the results have the inputs' dtype.
struct AttentionTile {
  int64_t first_query;
  int64_t queries;
  int64_t first_key;
  int64_t keys;
};

/// From the plain products of queries and keys, which it overwrites, to the weights after dropout. Also fills
/// the tile's part of `log_sum_exp`. `weights` may be `scores`.
void weigh_tile(const Tensor& weights, const Tensor& log_sum_exp, const Tensor& scores,
                const kernels::AttentionInputs& inputs, const AttentionTile& tile);

/// The weights again, and from their gradient that of the plain products. It overwrites `scores` and
/// `grad_weights`, which may also serve as the results.
void weigh_tile_backward(const Tensor& weights, const Tensor& grad_scores, const Tensor& scores,
                         const Tensor& grad_weights, const Tensor& log_sum_exp,
                         const kernels::AttentionInputs& inputs, const AttentionTile& tile);

}  // namespace ramet::cuda
