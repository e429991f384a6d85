#include <ramet/core/ops.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/models/joined_samples.h>
#include <ramet/models/llama.h>
#include <ramet/models/part_calls.h>
#include <ramet/models/require.h>
#include <ramet/models/rope_scaling.h>
#include <ramet/nn/init.h>
#include <ramet/nn/lora.h>

#include <cmath>

namespace ramet::models {
namespace {

int64_t key_heads(const LlamaOptions& options) {
  return options.num_key_value_heads.value_or(options.num_attention_heads);
}

int64_t head_dim(const LlamaOptions& options) {
  return options.head_dim.value_or(options.hidden_size / options.num_attention_heads);
}

LlamaOptions checked(const LlamaOptions& options) {
  const int64_t heads = options.num_attention_heads;
  require(options.num_hidden_layers > 0, "Llama: num_hidden_layers must be positive, got {}",
          options.num_hidden_layers);
  require(heads > 0 && key_heads(options) > 0 && heads % key_heads(options) == 0,
          "Llama: num_attention_heads ({}) must be a positive multiple of num_key_value_heads ({})", heads,
          key_heads(options));
  require(options.head_dim || options.hidden_size % heads == 0,
          "Llama: hidden_size ({}) must be a multiple of num_attention_heads ({})", options.hidden_size,
          heads);
  require(head_dim(options) > 0 && head_dim(options) % 2 == 0,
          "Llama: head_dim, by default hidden_size / num_attention_heads, must be even and positive, got {}",
          head_dim(options));
  require(options.attention_dropout >= 0 && options.attention_dropout <= 1,
          "Llama: attention_dropout must be in [0, 1], got {}", options.attention_dropout);
  const RopeScaling& scaling = options.rope_scaling;
  require(scaling.factor > 0 && scaling.low_freq_factor < scaling.high_freq_factor,
          "Llama: rope_scaling needs a positive factor, and a low_freq_factor below its high_freq_factor");
  require(scaling.rope_type != RopeType::Yarn ||
              (options.rope_theta > 1 && 0 < scaling.beta_slow && scaling.beta_slow <= scaling.beta_fast),
          "Llama: YaRN needs a rope_theta above 1, and a positive beta_slow that is not above its beta_fast");
  require(options.sliding_window >= 0, "Llama: sliding_window must be 0 or more, got {}",
          options.sliding_window);
  return options;
}

bool contains(const LayerSet& layers, int64_t layer) {
  return layer >= 0 && layer < std::ssize(layers) && layers[layer];
}

/// A layer that stands for all of them.
int64_t any_layer(const LlamaOptions& options) {
  for (int64_t i = 1; i < options.num_hidden_layers; ++i) {
    require(options.window_of(i) == options.window_of(0) && options.rotates(i) == options.rotates(0),
            "Llama: the layers of this model differ, so a layer or its attention needs its index after the "
            "options");
  }
  return 0;
}

bool has_local_rope(const LlamaOptions& options, int64_t layer) {
  return options.rope_local_base_freq && options.window_of(layer) > 0;
}

/// YaRN's factor on both queries and keys is one on their products.
std::optional<double> score_scale(const LlamaOptions& options, int64_t layer) {
  const double factor =
      options.rotates(layer) && !has_local_rope(options, layer) ? attention_factor(options.rope_scaling) : 1;
  if (factor == 1) return options.attention_scale;
  return options.attention_scale.value_or(1 / std::sqrt(head_dim(options))) * factor * factor;
}

nn::Linear projection(int64_t in_features, int64_t out_features, bool bias, const LlamaOptions& options) {
  nn::Linear layer(in_features, out_features, {.bias = bias});
  nn::init::normal_(layer.weight, 0, options.initializer_range);
  if (bias) nn::init::zeros_(layer.bias);
  return layer;
}

nn::Linear to_heads(int64_t heads, const LlamaOptions& options) {
  return projection(options.hidden_size, heads * head_dim(options),
                    options.attention_bias || options.qkv_bias, options);
}

nn::Embedding token_table(const LlamaOptions& options) {
  nn::Embedding layer(options.vocab_size, options.hidden_size, {.padding_idx = options.pad_token_id});
  layer.weight.detach().mul_(options.initializer_range);
  return layer;
}

class ZeroCenteredRMSNorm : public nn::Cloneable<ZeroCenteredRMSNorm, nn::RMSNorm> {
 public:
  ZeroCenteredRMSNorm(int64_t features, double eps) : Cloneable(features, {.eps = eps}) {
    nn::init::zeros_(weight);
  }

  /// In 16 bits, the sum would lose most of a small weight.
  Tensor forward(const Tensor& input) const {
    return rms_norm(input, normalized_shape(), weight.to(promote_types(weight.dtype(), kFloat32)) + 1,
                    options().eps);
  }
};

nn::Child<nn::RMSNorm> normalization(int64_t features, const LlamaOptions& options) {
  if (options.zero_centered_norms) return ZeroCenteredRMSNorm(features, options.rms_norm_eps);
  return nn::RMSNorm(features, {.eps = options.rms_norm_eps});
}

nn::Child<nn::RMSNorm> normalization(const LlamaOptions& options) {
  return normalization(options.hidden_size, options);
}

/// `nn::split_heads`, then `norm` if there is one. That runs while each token's heads lie side by side.
Tensor normalized_heads(const Tensor& x, int64_t heads, const nn::Child<nn::RMSNorm>& norm) {
  if (!norm) return nn::split_heads(x, heads);
  return norm(x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads})).transpose(1, 2);
}

/// The rotation that each layer gets. The frequencies are computed at each forward: as a member, they would
/// be rounded along with the weights.
class Rotations {
 public:
  /// For the tokens whose `features` are [N, T, hidden_size], from position `first` on unless samples are
  /// joined.
  Rotations(const LlamaOptions& options, const Tensor& features, int64_t first)
      : options_(options), global_(rotation(options.rope_theta, options.rope_scaling, features, first)) {
    if (options.rope_local_base_freq) local_ = rotation(*options.rope_local_base_freq, {}, features, first);
  }

  const nn::Rotation& of(int64_t layer) const {
    return local_ && has_local_rope(options_, layer) ? *local_ : global_;
  }

 private:
  nn::Rotation rotation(double theta, const RopeScaling& scaling, const Tensor& features,
                        int64_t first) const {
    const TensorOptions real(features.dtype() == kFloat64 ? kFloat64 : kFloat32, features.device());
    const Tensor frequencies = scaled_frequencies(head_dim(options_), theta, scaling, real);
    if (const Tensor positions = joined_positions(); positions.defined()) return {frequencies, positions};
    return {frequencies, first, features.size(1)};
  }

  const LlamaOptions& options_;
  nn::Rotation global_;
  std::optional<nn::Rotation> local_;
};

}  // namespace

int64_t LlamaOptions::window_of(int64_t layer) const {
  return contains(full_attention_layers, layer) ? 0 : sliding_window;
}

bool LlamaOptions::rotates(int64_t layer) const { return !contains(unrotated_layers, layer); }

LlamaAttention::LlamaAttention(const LlamaOptions& options) : LlamaAttention(options, any_layer(options)) {}

LlamaAttention::LlamaAttention(const LlamaOptions& options, int64_t layer)
    : q_proj(to_heads(options.num_attention_heads, checked(options))),
      k_proj(to_heads(key_heads(options), options)),
      v_proj(to_heads(key_heads(options), options)),
      o_proj(projection(q_proj->out_features(), options.hidden_size, options.attention_bias, options)),
      heads_(options.num_attention_heads),
      key_heads_(key_heads(options)),
      dropout_(options.attention_dropout),
      window_(options.window_of(layer)),
      rotates_(options.rotates(layer)),
      scale_(score_scale(options, layer)) {
  if (!options.qk_norm) return;
  q_norm = normalization(head_dim(options), options);
  k_norm = normalization(head_dim(options), options);
}

Tensor LlamaAttention::forward(const Tensor& x, const nn::Rotation& rotate, nn::KeyValueCache* cache) const {
  const auto positioned = [&](const Tensor& heads) { return rotates_ ? rotate(heads) : heads; };
  const Tensor query = positioned(normalized_heads(q_proj(x), heads_, q_norm));
  const Tensor key = positioned(normalized_heads(k_proj(x), key_heads_, k_norm));
  const Tensor value = nn::split_heads(v_proj(x), key_heads_);
  const AttentionOptions options{
      .dropout_p = is_training() ? dropout_ : 0, .scale = scale_, .window = window_};
  return o_proj(nn::merge_heads(attend_causally(query, key, value, options, cache)));
}

void LlamaAttention::fields(nn::Visitor& v) {
  v("q_proj", q_proj);
  v("k_proj", k_proj);
  v("v_proj", v_proj);
  v("o_proj", o_proj);
  v("q_norm", q_norm);
  v("k_norm", k_norm);
}

LlamaMLP::LlamaMLP(const LlamaOptions& options)
    : gate_proj(projection(options.hidden_size, options.intermediate_size, options.mlp_bias, options)),
      up_proj(projection(options.hidden_size, options.intermediate_size, options.mlp_bias, options)),
      down_proj(projection(options.intermediate_size, options.hidden_size, options.mlp_bias, options)),
      activation_(options.hidden_act) {}

Tensor LlamaMLP::forward(const Tensor& x) const {
  const Tensor gate = gate_proj(x);
  const Tensor up = up_proj(x);
  return down_proj(activation_ == GateActivation::Silu ? detail::swiglu(gate, up)
                                                       : detail::geglu(gate, up, GeluApproximation::Tanh));
}

void LlamaMLP::fields(nn::Visitor& v) {
  v("gate_proj", gate_proj);
  v("up_proj", up_proj);
  v("down_proj", down_proj);
}

LlamaDecoderLayer::LlamaDecoderLayer(const LlamaOptions& options)
    : LlamaDecoderLayer(options, any_layer(options)) {}

LlamaDecoderLayer::LlamaDecoderLayer(const LlamaOptions& options, int64_t layer)
    : self_attn(options, layer),
      mlp(options),
      input_layernorm(normalization(options)),
      post_attention_layernorm(normalization(options)) {
  if (!options.sandwich_norms) return;
  pre_feedforward_layernorm = normalization(options);
  post_feedforward_layernorm = normalization(options);
}

Tensor LlamaDecoderLayer::forward(const Tensor& input, const nn::Rotation& rotate,
                                  nn::KeyValueCache* cache) const {
  nn::ResidualStream stream(input);
  forward(stream, rotate, cache);
  return stream.value();
}

void LlamaDecoderLayer::forward(nn::ResidualStream& stream, const nn::Rotation& rotate,
                                nn::KeyValueCache* cache) const {
  Tensor attended = call_with_cache(self_attn, cache, stream.normalized(*input_layernorm), rotate);
  if (pre_feedforward_layernorm) {
    stream += post_attention_layernorm(std::exchange(attended, {}));
    stream += post_feedforward_layernorm(mlp(stream.normalized(*pre_feedforward_layernorm)));
  } else {
    stream += std::move(attended);
    stream += mlp(stream.normalized(*post_attention_layernorm));
  }
}

void LlamaDecoderLayer::fields(nn::Visitor& v) {
  v("self_attn", self_attn);
  v("mlp", mlp);
  v("input_layernorm", input_layernorm);
  v("post_attention_layernorm", post_attention_layernorm);
  v("pre_feedforward_layernorm", pre_feedforward_layernorm);
  v("post_feedforward_layernorm", post_feedforward_layernorm);
}

LlamaTransformer::LlamaTransformer(const LlamaOptions& options)
    : embed_tokens(token_table(checked(options))), norm(normalization(options)), options_(options) {
  for (int64_t i = 0; i < options.num_hidden_layers; ++i) layers->push_back(LlamaDecoderLayer(options, i));
}

Tensor LlamaTransformer::forward(const Tensor& ids, LanguageModel::Cache* cache) const {
  require(ids.dim() == 2 && ids.size(1) > 0, "Llama: expected ids of [N, T] with T above 0, got {}",
          ids.sizes().str());
  if (cache != nullptr) cache->resize(layers->size());
  nn::ResidualStream stream(options_.embedding_scale == 1 ? embed_tokens(ids)
                                                          : embed_tokens(ids) * options_.embedding_scale);
  const Rotations rotations(options_, stream.value(), cache != nullptr ? cache->front().length() : 0);
  for (size_t i = 0; i < layers->size(); ++i) {
    const nn::Child<LlamaDecoderLayer>& layer = (*layers)[i];
    const nn::Rotation& rotate = rotations.of(static_cast<int64_t>(i));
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

bool is_stock_llama(nn::Module& model) {
  return typeid(model) == typeid(Llama) &&
         consists_of<Llama, LlamaTransformer, nn::ModuleList<LlamaDecoderLayer>, LlamaDecoderLayer,
                     LlamaAttention, LlamaMLP, nn::Embedding, nn::Linear, nn::LoRA, nn::RMSNorm,
                     ZeroCenteredRMSNorm>(model);
}

}  // namespace ramet::models
