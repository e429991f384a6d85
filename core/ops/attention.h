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
};

/// softmax(query @ key.T * scale + mask) @ value, for `query` [..., heads, queries, dim], `key` [...,
/// key_heads, keys, dim] and `value` [..., key_heads, keys, value_dim]. Consecutive heads share a key head if
/// there are fewer of those. A query that sees no key gives zeros.
///
/// The [queries, keys] weights are never held, unless the mask requires a gradient.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace ramet
