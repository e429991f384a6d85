#include <fmt/format.h>
#include <ramet/core/ops.h>
#include <ramet/models/llama.h>
#include <ramet/models/part_calls.h>
#include <ramet/nn/init.h>

#include <numbers>

namespace ramet::models {
namespace {

int64_t key_heads(const LlamaOptions& options) {
  return options.num_key_value_heads.value_or(options.num_attention_heads);
}

int64_t head_dim(const LlamaOptions& options) {
  return options.head_dim.value_or(options.hidden_size / options.num_attention_heads);
}

template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) throw Error("Llama: " + fmt::format(format, std::forward<Args>(args)...));
}

LlamaOptions checked(const LlamaOptions& options) {
  const int64_t heads = options.num_attention_heads;
  require(options.num_hidden_layers > 0, "num_hidden_layers must be positive, got {}",
          options.num_hidden_layers);
  require(heads > 0 && key_heads(options) > 0 && heads % key_heads(options) == 0,
          "num_attention_heads ({}) must be a positive multiple of num_key_value_heads ({})", heads,
          key_heads(options));
  require(options.head_dim || options.hidden_size % heads == 0,
          "hidden_size ({}) must be a multiple of num_attention_heads ({})", options.hidden_size, heads);
  require(head_dim(options) > 0 && head_dim(options) % 2 == 0,
          "head_dim, by default hidden_size / num_attention_heads, must be even and positive, got {}",
          head_dim(options));
  require(options.attention_dropout >= 0 && options.attention_dropout <= 1,
          "attention_dropout must be in [0, 1], got {}", options.attention_dropout);
  const RopeScaling& scaling = options.rope_scaling;
  require(scaling.factor > 0 && scaling.low_freq_factor < scaling.high_freq_factor,
          "rope_scaling needs a positive factor, and a low_freq_factor below its high_freq_factor");
  return options;
}

nn::Linear projection(int64_t in_features, int64_t out_features, bool bias, const LlamaOptions& options) {
  nn::Linear layer(in_features, out_features, {.bias = bias});
  nn::init::normal_(layer.weight, 0, options.initializer_range);
  if (bias) nn::init::zeros_(layer.bias);
  return layer;
}

nn::Linear to_heads(int64_t heads, const LlamaOptions& options) {
  return projection(options.hidden_size, heads * head_dim(options), options.attention_bias, options);
}

nn::Embedding token_table(const LlamaOptions& options) {
  nn::Embedding layer(options.vocab_size, options.hidden_size, {.padding_idx = options.pad_token_id});
  layer.weight.detach().mul_(options.initializer_range);
  return layer;
}

nn::RMSNorm normalization(const LlamaOptions& options) {
  return nn::RMSNorm(options.hidden_size, {.eps = options.rms_norm_eps});
}

/// Computed at each forward: as a member, they would be rounded along with the weights.
Tensor frequencies(const LlamaOptions& options, const Tensor& features) {
  const DType dtype = features.dtype() == kFloat64 ? kFloat64 : kFloat32;
  Tensor plain = nn::rotary_frequencies(head_dim(options), options.rope_theta, {dtype, features.device()});
  const RopeScaling& scaling = options.rope_scaling;
  if (scaling.rope_type == RopeType::Default) return plain;
  Tensor slowed = plain / scaling.factor;
  if (scaling.rope_type == RopeType::Linear) return slowed;
  const Tensor turns =
      plain * (static_cast<double>(scaling.original_max_position_embeddings) / (2 * std::numbers::pi));
  const Tensor kept =
      clamp((turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor), 0, 1);
  return (1 - kept) * slowed + kept * plain;
}

}  // namespace

LlamaAttention::LlamaAttention(const LlamaOptions& options)
    : q_proj(to_heads(options.num_attention_heads, checked(options))),
      k_proj(to_heads(key_heads(options), options)),
      v_proj(to_heads(key_heads(options), options)),
      o_proj(projection(q_proj->out_features(), options.hidden_size, options.attention_bias, options)),
      heads_(options.num_attention_heads),
      key_heads_(key_heads(options)),
      dropout_(options.attention_dropout) {}

Tensor LlamaAttention::forward(const Tensor& x, const nn::Rotation& rotate, nn::KeyValueCache* cache) const {
  const Tensor query = rotate(nn::split_heads(q_proj(x), heads_));
  const Tensor key = rotate(nn::split_heads(k_proj(x), key_heads_));
  const Tensor value = nn::split_heads(v_proj(x), key_heads_);
  return o_proj(
      nn::merge_heads(nn::causal_attention(query, key, value, is_training() ? dropout_ : 0, cache)));
}

void LlamaAttention::fields(nn::Visitor& v) {
  v("q_proj", q_proj);
  v("k_proj", k_proj);
  v("v_proj", v_proj);
  v("o_proj", o_proj);
}

LlamaMLP::LlamaMLP(const LlamaOptions& options)
    : gate_proj(projection(options.hidden_size, options.intermediate_size, options.mlp_bias, options)),
      up_proj(projection(options.hidden_size, options.intermediate_size, options.mlp_bias, options)),
      down_proj(projection(options.intermediate_size, options.hidden_size, options.mlp_bias, options)) {}

Tensor LlamaMLP::forward(const Tensor& x) const {
  const Tensor gate = silu(gate_proj(x));
  return down_proj(gate * up_proj(x));
}

void LlamaMLP::fields(nn::Visitor& v) {
  v("gate_proj", gate_proj);
  v("up_proj", up_proj);
  v("down_proj", down_proj);
}

LlamaDecoderLayer::LlamaDecoderLayer(const LlamaOptions& options)
    : self_attn(options),
      mlp(options),
      input_layernorm(normalization(options)),
      post_attention_layernorm(normalization(options)) {}

Tensor LlamaDecoderLayer::forward(const Tensor& input, const nn::Rotation& rotate,
                                  nn::KeyValueCache* cache) const {
  nn::ResidualStream stream(input);
  forward(stream, rotate, cache);
  return stream.value();
}

void LlamaDecoderLayer::forward(nn::ResidualStream& stream, const nn::Rotation& rotate,
                                nn::KeyValueCache* cache) const {
  stream += call_with_cache(self_attn, cache, stream.normalized(*input_layernorm), rotate);
  stream += mlp(stream.normalized(*post_attention_layernorm));
}

void LlamaDecoderLayer::fields(nn::Visitor& v) {
  v("self_attn", self_attn);
  v("mlp", mlp);
  v("input_layernorm", input_layernorm);
  v("post_attention_layernorm", post_attention_layernorm);
}

LlamaTransformer::LlamaTransformer(const LlamaOptions& options)
    : embed_tokens(token_table(checked(options))), norm(normalization(options)), options_(options) {
  for (int64_t i = 0; i < options.num_hidden_layers; ++i) layers->push_back(LlamaDecoderLayer(options));
}

Tensor LlamaTransformer::forward(const Tensor& ids, LanguageModel::Cache* cache) const {
  require(ids.dim() == 2 && ids.size(1) > 0, "expected ids of [N, T] with T above 0, got {}",
          ids.sizes().str());
  if (cache != nullptr) cache->resize(layers->size());
  nn::ResidualStream stream(embed_tokens(ids));
  const nn::Rotation rotate(frequencies(options_, stream.value()),
                            cache != nullptr ? cache->front().length() : 0, ids.size(1));
  for (size_t i = 0; i < layers->size(); ++i) {
    const nn::Child<LlamaDecoderLayer>& layer = (*layers)[i];
    if (cache == nullptr && options_.activation_checkpointing) {
      run_block_checkpointed(layer, stream, rotate);
    } else {
      run_block(layer, stream, cache != nullptr ? &(*cache)[i] : nullptr, rotate);
    }
  }
  return stream.normalized(*norm);
}

void LlamaTransformer::fields(nn::Visitor& v) {
  v("embed_tokens", embed_tokens);
  v("layers", layers);
  v("norm", norm);
}

Llama::Llama(const LlamaOptions& options) : model(options) {
  // A tied head needs no weight of its own.
  const DeviceGuard placement(options.tie_word_embeddings ? kMeta : default_device());
  lm_head = projection(options.hidden_size, options.vocab_size, /*bias=*/false, options);
  if (options.tie_word_embeddings) lm_head->weight = model->embed_tokens->weight;
}

Tensor Llama::forward(const Tensor& ids) const { return lm_head(call_without_cache(model, ids)); }

Tensor Llama::next_logits(const Tensor& ids, Cache& cache) const {
  return lm_head(call_with_cache(model, &cache, ids).select(1, -1));
}

std::optional<LanguageModel::HeadInput> Llama::forward_to_head(const Tensor& ids) const {
  if (typeid(*this) != typeid(Llama)) return {};
  return HeadInput{call_without_cache(model, ids), &*lm_head};
}

void Llama::fields(nn::Visitor& v) {
  v("model", model);
  v("lm_head", lm_head);
}

}  // namespace ramet::models
