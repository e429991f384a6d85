#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/models/modernbert.h>
#include <ramet/models/require.h>
#include <ramet/nn/attention.h>

#include <cmath>

namespace ramet::models {
namespace {

nn::LayerNorm norm(const ModernBertOptions& options) {
  return nn::LayerNorm(options.hidden_size, {.eps = options.layer_norm_eps, .bias = options.norm_bias});
}

/// Each layer adds two of these to the stream, whose variance should not grow with the depth.
nn::Linear to_stream(int64_t in_features, bool bias, const ModernBertOptions& options) {
  return normal_linear(in_features, options.hidden_size,
                       options.initializer_range / std::sqrt(2 * options.num_hidden_layers), bias);
}

nn::Linear from_stream(int64_t out_features, bool bias, const ModernBertOptions& options) {
  return normal_linear(options.hidden_size, out_features, options.initializer_range, bias);
}

}  // namespace

ModernBertLayer::ModernBertLayer(const ModernBertOptions& options, int64_t layer)
    : qkv(from_stream(3 * options.hidden_size, options.attention_bias, options)),
      output(to_stream(options.hidden_size, options.attention_bias, options)),
      mlp_norm(norm(options)),
      fc1(from_stream(2 * options.intermediate_size, options.mlp_bias, options)),
      fc2(to_stream(options.intermediate_size, options.mlp_bias, options)),
      options_(options),
      window_(options.sliding_layers.at(layer) ? options.local_attention / 2 + 1 : 0) {
  if (layer > 0) attn_norm = norm(options);
}

void ModernBertLayer::forward(nn::ResidualStream& stream, const TextBatch& texts, const nn::Rotation& rotate,
                              bool only_first) const {
  Tensor attended = attend(attn_norm ? stream.normalized(*attn_norm) : stream.value(), texts, rotate);
  if (only_first) {
    attended = texts.first_of(attended);
    stream = nn::ResidualStream(texts.first_of(stream.value()));
  }
  const PackedSamples::Guard packing(only_first ? texts.first_samples() : texts.samples());
  stream += dropout(output(attended), options_.attention_dropout, is_training());
  stream += mlp(stream.normalized(*mlp_norm));
}

Tensor ModernBertLayer::attend(const Tensor& x, const TextBatch& texts, const nn::Rotation& rotate) const {
  std::vector<Tensor> parts = qkv(x).chunk(3, -1);
  for (Tensor& part : parts) part = nn::split_heads(part, options_.num_attention_heads);
  const Tensor queries = rotate(parts[0]);
  const Tensor keys = rotate(parts[1]);
  return nn::merge_heads(scaled_dot_product_attention(
      queries, keys, parts[2],
      texts.kept_apart({.dropout_p = is_training() ? options_.attention_dropout : 0, .window = window_})));
}

Tensor ModernBertLayer::mlp(const Tensor& x) const {
  const std::vector<Tensor> halves = fc1(x).chunk(2, -1);
  const Tensor gated = options_.hidden_act == Activation::Gelu
                           ? detail::geglu(halves[0], halves[1])
                           : activate(halves[0], options_.hidden_act) * halves[1];
  return fc2(dropout(gated, options_.mlp_dropout, is_training()));
}

void ModernBertLayer::fields(nn::Visitor& v) {
  v("attn_norm", attn_norm);
  v("attn.Wqkv", qkv);
  v("attn.Wo", output);
  v("mlp_norm", mlp_norm);
  v("mlp.Wi", fc1);
  v("mlp.Wo", fc2);
}

ModernBert::ModernBert(const ModernBertOptions& options)
    : Cloneable(options),
      tok_embeddings(normal_table(options.vocab_size, options, options.pad_token_id)),
      embedding_norm(norm(options)),
      final_norm(norm(options)),
      options_(options) {
  require(options.hidden_size / options.num_attention_heads % 2 == 0,
          "hidden_size / num_attention_heads must be even, and is {}",
          options.hidden_size / options.num_attention_heads);
  for (int64_t i = 0; i < options.num_hidden_layers; ++i) layers->push_back(ModernBertLayer(options, i));
  if (options.num_labels == 0) return;
  dense = to_stream(options.hidden_size, options.classifier_bias, options);
  head_norm = norm(options);
  classifier = normal_linear(options.hidden_size, options.num_labels, 1 / std::sqrt(options.hidden_size));
}

Tensor ModernBert::features(const TextBatch& texts) const {
  const Tensor start =
      dropout(embedding_norm(tok_embeddings(texts.ids())), options_.embedding_dropout, is_training());
  const auto rotation = [&](double theta) {
    const TensorOptions real(start.dtype() == kFloat64 ? kFloat64 : kFloat32, start.device());
    return nn::Rotation(
        nn::rotary_frequencies(options_.hidden_size / options_.num_attention_heads, theta, real),
        texts.positions());
  };
  const nn::Rotation global = rotation(options_.global_rope_theta);
  const nn::Rotation local = rotation(options_.local_rope_theta);
  nn::ResidualStream stream(start);
  for (size_t i = 0; i < layers->size(); ++i) {
    const nn::Child<ModernBertLayer>& layer = (*layers)[i];
    const nn::Rotation& rotate = options_.sliding_layers[i] ? local : global;
    const bool only_first = i + 1 == layers->size() && options_.pools_only_first();
    if (!options_.activation_checkpointing) {
      layer(stream, texts, rotate, only_first);
      continue;
    }
    const auto run = [layer, texts, rotate, only_first](const Tensor& input) {
      nn::ResidualStream inner(input);
      layer(inner, texts, rotate, only_first);
      return inner.value();
    };
    stream = nn::ResidualStream(checkpoint(run, stream.value()));
  }
  // The fused norm would round the result under autocast.
  return final_norm(stream.value());
}

Tensor ModernBert::classify(const Tensor& pooled) const {
  const Tensor inner = activate(dense(pooled), options_.classifier_activation).to(pooled.dtype());
  return classifier(dropout(head_norm(inner), options_.classifier_dropout, is_training()));
}

void ModernBert::fields(nn::Visitor& v) {
  v("model.embeddings.tok_embeddings", tok_embeddings);
  v("model.embeddings.norm", embedding_norm);
  v("model.layers", layers);
  v("model.final_norm", final_norm);
  v("head.dense", dense);
  v("head.norm", head_norm);
  v("classifier", classifier);
}

}  // namespace ramet::models
