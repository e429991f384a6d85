#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/nn/attention.h>
#include <ramet/nn/cache_room.h>
#include <ramet/nn/detail/print.h>
#include <ramet/nn/init.h>

namespace ramet::nn {
namespace {

constinit thread_local int64_t cache_room = 0;

/// Writes `added` after the first `length` positions of `memory`, which at least doubles when it is full.
void extend(Tensor& memory, int64_t length, const Tensor& added) {
  const auto with_positions = [](Dims sizes, int64_t positions) {
    sizes[2] = positions;
    return sizes;
  };
  const bool fits = memory.defined() &&
                    with_positions(memory.sizes(), 0) == with_positions(added.sizes(), 0) &&
                    memory.dtype() == added.dtype() && memory.device() == added.device();
  RAMET_CHECK(fits || length == 0, "KeyValueCache: it holds {} {} on {}, which {} {} on {} cannot follow",
              memory.dtype(), with_positions(memory.sizes(), length), memory.device(), added.dtype(),
              added.sizes(), added.device());
  const int64_t needed = length + added.size(2);
  if (!fits || needed > memory.size(2)) {
    const int64_t room = std::max({needed, 2 * length, cache_room});
    const Tensor larger = empty(with_positions(added.sizes(), room), added.options());
    if (length > 0) larger.narrow(2, 0, length).copy_(memory.narrow(2, 0, length));
    memory = larger;
  }
  memory.narrow(2, length, added.size(2)).copy_(added);
}

Tensor as_added(const Tensor& mask) {
  return mask.dtype() == kBool ? where(mask, -std::numeric_limits<double>::infinity(), 0.0) : mask;
}

/// Both masks as one that is added to weights of these sizes.
Tensor combine(const AttentionMasks& masks, const Dims& weights) {
  const int64_t batch = weights[0];
  const int64_t keys = weights[3];
  Tensor combined;
  if (const Tensor& mask = masks.attn_mask; mask.defined()) {
    const Dims for_each_head{batch * weights[1], weights[2], keys};
    RAMET_CHECK(mask.sizes() == weights.slice(2) || mask.sizes() == for_each_head,
                "MultiheadAttention: attn_mask must be {} or {}, got {}", weights.slice(2), for_each_head,
                mask.sizes());
    combined = as_added(mask.dim() == 2 ? mask : mask.reshape(weights));
  }
  if (const Tensor& mask = masks.key_padding_mask; mask.defined()) {
    RAMET_CHECK(mask.sizes() == Dims({batch, keys}) || (batch == 1 && mask.sizes() == Dims(keys)),
                "MultiheadAttention: key_padding_mask must be [{}, {}], got {}", batch, keys, mask.sizes());
    const Tensor padding = as_added(mask).reshape({batch, 1, 1, keys});
    combined = combined.defined() ? combined + padding : padding;
  }
  return combined;
}

}  // namespace

Tensor split_heads(const Tensor& x, int64_t heads) {
  RAMET_CHECK(x.dim() == 3 && heads > 0 && x.size(2) % heads == 0,
              "split_heads: expected [batch, time, a multiple of {}], got {}", heads, x.sizes());
  return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose(1, 2);
}

Tensor merge_heads(const Tensor& x) {
  RAMET_CHECK(x.dim() == 4, "merge_heads: expected [batch, heads, time, dim], got {}", x.sizes());
  return x.transpose(1, 2).flatten(2);
}

CacheRoomGuard::CacheRoomGuard(int64_t positions) : ScopedValue(cache_room, positions) {}

void KeyValueCache::append(const Tensor& new_keys, const Tensor& new_values) {
  RAMET_CHECK(new_keys.dim() == 4 && new_values.dim() == 4 &&
                  new_keys.sizes().slice(0, 3) == new_values.sizes().slice(0, 3),
              "KeyValueCache: expected keys and values of [batch, key_heads, time, dim], got {} and {}",
              new_keys.sizes(), new_values.sizes());
  RAMET_CHECK(!is_grad_enabled() || !(new_keys.requires_grad() || new_values.requires_grad()),
              "KeyValueCache: gradients do not pass through it; use a NoGradGuard");
  extend(keys_, length_, new_keys);
  extend(values_, length_, new_values);
  length_ += new_keys.size(2);
}

Tensor causal_attention(const Tensor& query, const Tensor& key, const Tensor& value, double dropout_p,
                        KeyValueCache* cache) {
  AttentionOptions options{.dropout_p = dropout_p, .is_causal = true};
  if (cache == nullptr) return scaled_dot_product_attention(query, key, value, options);
  options.causal_offset = cache->length();
  cache->append(key, value);
  return scaled_dot_product_attention(query, cache->keys(), cache->values(), options);
}

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : num_heads_(num_heads), options_(options) {
  const int64_t kdim = options.kdim.value_or(embed_dim);
  const int64_t vdim = options.vdim.value_or(embed_dim);
  RAMET_CHECK(embed_dim > 0 && num_heads > 0 && embed_dim % num_heads == 0,
              "MultiheadAttention: embed_dim ({}) must be a positive multiple of num_heads ({})", embed_dim,
              num_heads);
  RAMET_CHECK(kdim > 0 && vdim > 0, "MultiheadAttention: kdim and vdim must be positive, got {} and {}", kdim,
              vdim);
  RAMET_CHECK(options.dropout >= 0 && options.dropout <= 1,
              "MultiheadAttention: dropout must be in [0, 1], got {}", options.dropout);
  if (kdim == embed_dim && vdim == embed_dim) {
    in_proj_weight = init::xavier_uniform_(empty({3 * embed_dim, embed_dim}));
  } else {
    q_proj_weight = init::xavier_uniform_(empty({embed_dim, embed_dim}));
    k_proj_weight = init::xavier_uniform_(empty({embed_dim, kdim}));
    v_proj_weight = init::xavier_uniform_(empty({embed_dim, vdim}));
  }
  out_proj = Linear(embed_dim, embed_dim, {.bias = options.bias});
  if (options.bias) {
    in_proj_bias = zeros({3 * embed_dim});
    init::zeros_(out_proj->bias);
  }
}

std::vector<Tensor> MultiheadAttention::project(const Tensor& query, const Tensor& key,
                                                const Tensor& value) const {
  const bool packed = in_proj_weight.defined();
  if (packed && query.is_same(key) && key.is_same(value))
    return linear(query, in_proj_weight, in_proj_bias).chunk(3, -1);
  const std::vector<Tensor> weights =
      packed ? in_proj_weight.chunk(3) : std::vector<Tensor>{q_proj_weight, k_proj_weight, v_proj_weight};
  const std::vector<Tensor> biases = in_proj_bias.defined() ? in_proj_bias.chunk(3) : std::vector<Tensor>(3);
  return {linear(query, weights[0], biases[0]), linear(key, weights[1], biases[1]),
          linear(value, weights[2], biases[2])};
}

Tensor MultiheadAttention::forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const AttentionMasks& masks) const {
  const bool batched = query.dim() == 3;
  const auto goes_with_query = [&](const Tensor& x) {
    const int64_t batch_dim = options_.batch_first ? 0 : 1;
    return x.dim() == query.dim() && (!batched || x.size(batch_dim) == query.size(batch_dim));
  };
  RAMET_CHECK(
      (batched || query.dim() == 2) && goes_with_query(key) && goes_with_query(value),
      "MultiheadAttention: expected a query, a key and a value of [{}, features] with one batch size, "
      "got {}, {} and {}",
      options_.batch_first ? "batch, time" : "time, batch", query.sizes(), key.sizes(), value.sizes());
  const auto swap_batch = [&](const Tensor& x) { return options_.batch_first ? x : x.transpose(0, 1); };

  const auto options_for = [&](int64_t batch, int64_t queries, int64_t keys) {
    return AttentionOptions{.attn_mask = combine(masks, {batch, num_heads_, queries, keys}),
                            .dropout_p = is_training() ? options_.dropout : 0,
                            .is_causal = masks.is_causal || options_.is_causal};
  };
  if (batched && options_.batch_first && in_proj_weight.defined() && query.is_same(key) &&
      key.is_same(value)) {
    const Tensor packed = linear(query, in_proj_weight, in_proj_bias);
    return out_proj(
        packed_attention(packed, num_heads_, options_for(query.size(0), query.size(1), query.size(1))));
  }

  std::vector<Tensor> heads = project(query, key, value);
  for (Tensor& x : heads) x = split_heads(batched ? swap_batch(x) : x.unsqueeze(0), num_heads_);
  const Tensor attended = merge_heads(scaled_dot_product_attention(
      heads[0], heads[1], heads[2], options_for(heads[0].size(0), heads[0].size(2), heads[1].size(2))));
  return out_proj(batched ? swap_batch(attended) : attended.squeeze(0));
}

void MultiheadAttention::fields(Visitor& v) {
  v("in_proj_weight", in_proj_weight);
  v("q_proj_weight", q_proj_weight);
  v("k_proj_weight", k_proj_weight);
  v("v_proj_weight", v_proj_weight);
  v("in_proj_bias", in_proj_bias);
  v("out_proj", out_proj);
}

std::string MultiheadAttention::extra_repr() const {
  return fmt::format("num_heads={}, dropout={}, batch_first={}, is_causal={}", num_heads_, options_.dropout,
                     repr(options_.batch_first), repr(options_.is_causal));
}

}  // namespace ramet::nn
