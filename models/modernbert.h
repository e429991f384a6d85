#pragma once

// ModernBERT (Warner et al., 2024), with the names and the shapes that the tensors have in Transformers'
// files.

#include <ramet/models/text_encoder.h>
#include <ramet/nn/residual_stream.h>
#include <ramet/nn/rotary.h>

namespace ramet::models {

struct ModernBertOptions : EncoderOptions {
  /// Whether each layer sees only the tokens up to half of `local_attention` away.
  std::vector<bool> sliding_layers = {};
  int64_t local_attention = 128;
  double global_rope_theta = 160000;
  double local_rope_theta = 10000;
  bool norm_bias = false;
  bool attention_bias = false;
  bool mlp_bias = false;
  bool classifier_bias = false;
  Activation classifier_activation = Activation::Gelu;
  double embedding_dropout = 0;
  double mlp_dropout = 0;
};

class ModernBertLayer : public nn::Cloneable<ModernBertLayer> {
 public:
  ModernBertLayer(const ModernBertOptions& options, int64_t layer);

  /// With `only_first`, the stream is left with only each text's first token.
  void forward(nn::ResidualStream& stream, const TextBatch& texts, const nn::Rotation& rotate,
               bool only_first) const;
  void fields(nn::Visitor& v) override;

  /// The first layer has none, since the embeddings end with one.
  nn::Child<nn::LayerNorm> attn_norm{nullptr};
  nn::Child<nn::Linear> qkv;
  nn::Child<nn::Linear> output;
  nn::Child<nn::LayerNorm> mlp_norm;
  /// The first half of its outputs gates the second.
  nn::Child<nn::Linear> fc1;
  nn::Child<nn::Linear> fc2;

 private:
  Tensor attend(const Tensor& x, const TextBatch& texts, const nn::Rotation& rotate) const;
  Tensor mlp(const Tensor& x) const;

  ModernBertOptions options_;
  int64_t window_;
};

class ModernBert : public nn::Cloneable<ModernBert, TextEncoder> {
 public:
  explicit ModernBert(const ModernBertOptions& options);

  void fields(nn::Visitor& v) override;

  nn::Child<nn::Embedding> tok_embeddings;
  nn::Child<nn::LayerNorm> embedding_norm;
  nn::Child<nn::ModuleList<ModernBertLayer>> layers;
  nn::Child<nn::LayerNorm> final_norm;
  nn::Child<nn::Linear> dense{nullptr};
  nn::Child<nn::LayerNorm> head_norm{nullptr};
  nn::Child<nn::Linear> classifier{nullptr};

 private:
  Tensor features(const TextBatch& texts) const override;
  Tensor classify(const Tensor& pooled) const override;

  ModernBertOptions options_;
};

}  // namespace ramet::models
