#pragma once

#include <ramet/nn/linear.h>

namespace ramet::nn {

/// [batch, time, heads * dim] as [batch, heads, time, dim], which `scaled_dot_product_attention` takes.
Tensor split_heads(const Tensor& x, int64_t heads);
/// The reverse. For the result of attention it copies nothing.
Tensor merge_heads(const Tensor& x);

/// The keys and values that one attention layer has seen so far, for generating under a `NoGradGuard`.
class KeyValueCache {
 public:
  /// Adds positions to the end. Both are [batch, key_heads, time, dim].
  void append(const Tensor& new_keys, const Tensor& new_values);
  /// Forgets all positions, and keeps the memory.
  void clear() { length_ = 0; }

  int64_t length() const { return length_; }
  /// Views of all positions, valid until the next change.
  Tensor keys() const { return keys_.narrow(2, 0, length_); }
  Tensor values() const { return values_.narrow(2, 0, length_); }

 private:
  Tensor keys_;
  Tensor values_;
  int64_t length_ = 0;
};

/// Causal attention of new positions, given as [batch, heads, time, dim]. With a cache they come after those
/// in it, see them, and are added to it.
Tensor causal_attention(const Tensor& query, const Tensor& key, const Tensor& value, double dropout_p = 0,
                        KeyValueCache* cache = nullptr);

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  /// The features of keys and of values; by default `embed_dim`.
  std::optional<int64_t> kdim = {};
  std::optional<int64_t> vdim = {};
  /// Takes and gives [batch, time, features] instead of [time, batch, features].
  bool batch_first = false;
  /// Makes every call causal, as a `Sequential` cannot ask for it.
  bool is_causal = false;
};

/// As in PyTorch's module, and unlike in `scaled_dot_product_attention`, a bool mask is true where attention
/// is forbidden. A floating one is added to the scores.
struct AttentionMasks {
  Tensor key_padding_mask = {};  ///< [batch, keys]
  Tensor attn_mask = {};         ///< [queries, keys] or [batch * heads, queries, keys]
  bool is_causal = false;
};

/// Projects queries, keys and values, attends with several heads, and projects the result. The batch
/// dimension may be absent. Unlike PyTorch's, it returns no attention weights.
class MultiheadAttention : public Cloneable<MultiheadAttention> {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options = {});

  Tensor forward(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionMasks& masks = {}) const;
  /// Self-attention.
  Tensor forward(const Tensor& input) const { return forward(input, input, input); }
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  int64_t embed_dim() const { return out_proj->out_features(); }
  int64_t num_heads() const { return num_heads_; }
  const MultiheadAttentionOptions& options() const { return options_; }

  /// [3 * embed_dim, embed_dim]. With another `kdim` or `vdim` it is absent, and the next three are there.
  Parameter in_proj_weight;
  Parameter q_proj_weight;
  Parameter k_proj_weight;
  Parameter v_proj_weight;
  Parameter in_proj_bias;
  Child<Linear> out_proj{nullptr};

 private:
  std::vector<Tensor> project(const Tensor& query, const Tensor& key, const Tensor& value) const;

  int64_t num_heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace ramet::nn
