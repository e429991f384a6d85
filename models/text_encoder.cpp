#include <ramet/core/ops.h>
#include <ramet/models/require.h>
#include <ramet/models/text_encoder.h>
#include <ramet/nn/init.h>

namespace ramet::models {

void EncoderOptions::check() const {
  require(num_attention_heads > 0 && hidden_size % num_attention_heads == 0,
          "the features of a token ({}) must be a multiple of the heads ({})", hidden_size,
          num_attention_heads);
  require(num_hidden_layers > 0 && !pooling.empty(), "an encoder needs a layer and a mode of pooling");
  require(pad_token_id.value_or(0) < vocab_size, "pad_token_id ({}) must be below vocab_size ({})",
          pad_token_id.value_or(0), vocab_size);
}

TextEncoder::TextEncoder(EncoderOptions options) : options_(std::move(options)) { options_.check(); }

Tensor TextEncoder::encode(const TextBatch& texts) const {
  const detail::ModuleCall call(this);
  require(texts.samples() != nullptr || texts.ids().size(1) <= max_length(),
          "a text of {} tokens is longer than the model's {}", texts.ids().size(1), max_length());
  const Tensor tokens = [&] {
    const PackedSamples::Guard packing(texts.samples());
    return features(texts);
  }();
  std::vector<Tensor> parts;
  parts.reserve(options_.pooling.size());
  for (const Pooling mode : options_.pooling)
    parts.push_back(options_.pools_only_first() ? tokens.flatten(0, 1) : texts.pool(tokens, mode));
  Tensor pooled = parts.size() == 1 ? parts.front() : cat(parts, 1);
  if (options_.num_labels > 0) return classify(pooled);
  if (!options_.normalize) return pooled;
  constexpr double kShortest = 1e-12;
  return pooled / clamp(vector_norm(pooled, {1}, /*keepdim=*/true), kShortest, {});
}

nn::Linear normal_linear(int64_t in_features, int64_t out_features, double std, bool bias) {
  nn::Linear layer(in_features, out_features, {.bias = bias});
  nn::init::normal_(layer.weight, 0, std);
  if (bias) nn::init::zeros_(layer.bias);
  return layer;
}

nn::Embedding normal_table(int64_t rows, const EncoderOptions& options, std::optional<int64_t> padding_idx) {
  nn::Embedding layer(rows, options.hidden_size, {.padding_idx = padding_idx});
  layer.weight.detach().mul_(options.initializer_range);
  return layer;
}

}  // namespace ramet::models
