#pragma once

// Scaled dot-product attention, in memory that grows with the number of queries and keys and not with their
// product. For one batch entry and head, with query i and key j:
//
//     score[i][j]    = scale * dot(query[i], key[j]) + bias[i][j], or -infinity where i does not see j
//     log_sum_exp[i] = log(sum over j of exp(score[i][j]))
//     weight[i][j]   = exp(score[i][j] - log_sum_exp[i])
//     out[i]         = sum over j of dropout(weight)[i][j] * value[j]
//
// A row whose scores are all -infinity has a log_sum_exp of -infinity, and weights, an output and gradients
// of zero. Sums are in the compute dtype, and in an order that the shapes and lengths alone decide.
//
// Where the inputs `have_padding`, the caller first sets all results to what such a row has, and a kernel may
// leave them so.

#include <ramet/core/kernels/random.h>

#include <algorithm>

namespace ramet::kernels {

/// `query`, `key`, `value`, the output and all their gradients have one floating dtype and are not empty.
/// Their last stride is 1. The other strides are free, and an input's may be 0: they are as a rule views of
/// [batch, time, heads, dim] or of a wider projection.
struct AttentionInputs {
  Tensor query;  // [batch, heads, queries, dim]
  /// `key_heads` divides `heads`, and head h uses key head h / (heads / key_heads).
  Tensor key;    // [batch, key_heads, keys, dim]
  Tensor value;  // [batch, key_heads, keys, value_dim]
  /// Undefined, or [batch, heads, queries, keys] in the compute dtype, with a last stride of 1 and a stride
  /// of 0 wherever else it is broadcast. A mask arrives as 0 and -infinity. It gets no gradient.
  Tensor bias;
  double scale = 1;
  /// Query i sees the keys j <= i + causal_offset. The offset is 0 in training and keys - queries after a
  /// cache, but may be any number.
  bool causal = false;
  int64_t causal_offset = 0;
  /// Drops what `kernels::dropout` would drop from contiguous weights [batch, heads, queries, keys].
  double dropout_p = 0;
  RandomStream stream = {};
  /// As in `AttentionOptions`. The tensors are contiguous.
  int64_t window = 0;
  Tensor query_lengths = {};
  Tensor key_lengths = {};
  Tensor segment_offsets = {};
  int64_t max_segment_length = 0;
  /// If not 0, the segments cover all positions, and each drops what it would as an entry of a batch that is
  /// padded to this length.
  int64_t padded_length = 0;
  /// The settings of <ramet/core/cuda.h> as forward found them, since backward must take the same path.
  bool deterministic = true;
  bool cudnn_dropout = false;

  /// Within its sequence, query i sees the keys from i + `lowest_diagonal` to i + `highest_diagonal`.
  int64_t lowest_diagonal() const {
    return within_reach(window > 0 ? causal_offset - window + 1 : INT64_MIN);
  }
  int64_t highest_diagonal() const {
    return within_reach(causal ? causal_offset : window > 0 ? causal_offset + window - 1 : INT64_MAX);
  }
  /// The most that one sequence has of `positions`.
  int64_t longest(int64_t positions) const {
    return segment_offsets.defined() ? std::min(positions, max_segment_length) : positions;
  }
  bool have_padding() const {
    return query_lengths.defined() || key_lengths.defined() || segment_offsets.defined() ||
           query.size(2) + lowest_diagonal() > key.size(2);
  }
  int64_t within_reach(int64_t diagonal) const { return std::clamp(diagonal, -query.size(2), key.size(2)); }
};

/// `out` is [batch, heads, queries, value_dim]. `log_sum_exp` is [batch, heads, queries], contiguous, in the
/// compute dtype.
inline constinit Kernel<void(const Tensor& out, const Tensor& log_sum_exp, const AttentionInputs& inputs)>
    attention{"attention"};

/// Writes every element of the three gradients; a key head's sum over its group. `out` and `log_sum_exp` are
/// what `attention` gave for the same inputs.
inline constinit Kernel<void(const Tensor& grad_query, const Tensor& grad_key, const Tensor& grad_value,
                             const Tensor& grad_out, const Tensor& out, const Tensor& log_sum_exp,
                             const AttentionInputs& inputs)>
    attention_backward{"attention_backward"};

}  // namespace ramet::kernels
