#pragma once

#include <ramet/core/tensor.h>

namespace ramet {

struct AttentionOptions {
  /// Broadcast to [..., heads, queries, keys]. A bool mask is true where a query may see a key; a floating
  /// one is added to the scores.
  Tensor attn_mask = {};
  /// Applies in eval mode too: pass 0 there.
  double dropout_p = 0;
  /// Query i sees the keys up to i + `causal_offset`, as far as the mask allows.
  bool is_causal = false;
  /// The number of keys that come before the first query's own, as from a cache.
  int64_t causal_offset = 0;
  /// By default 1 / sqrt(dim).
  std::optional<double> scale = {};

  // The rest hides keys as a mask would, but saves the work on them and keeps a GPU's flash attention.

  /// If not 0, a query sees only the keys that are fewer than this many positions from its own.
  int64_t window = 0;
  /// int64 [batch], for a query of four dimensions. The positions from an entry's length on are padding, and
  /// must hold finite values: such queries give zeros, and such keys are not seen.
  Tensor query_lengths = {};
  Tensor key_lengths = {};
  /// int64 [segments + 1], for samples that are packed into a batch of 1. It rises from 0, and segment s is
  /// the positions from offset s up to offset s + 1, which see only each other. Any after the last are
  /// padding.
  Tensor segment_offsets = {};
  /// Needed with `segment_offsets`: no segment is longer.
  int64_t max_segment_length = 0;
};

/// softmax(query @ key.T * scale + mask) @ value, for `query` [..., heads, queries, dim], `key` [...,
/// key_heads, keys, dim] and `value` [..., key_heads, keys, value_dim]. Consecutive heads share a key head if
/// there are fewer of those. A query that sees no key gives zeros.
///
/// The [queries, keys] weights are never held, unless the mask requires a gradient.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace ramet
