#pragma once

// What BERT and its relatives share.

#include <ramet/core/ops/feed_forward.h>
#include <ramet/models/text_batch.h>
#include <ramet/nn/containers.h>
#include <ramet/nn/embedding.h>
#include <ramet/nn/linear.h>
#include <ramet/nn/normalization.h>

namespace ramet::models {

struct EncoderOptions {
  /// With 0 there is no head, and the model gives embeddings.
  int64_t num_labels = 2;
  /// Their results are joined, for the head or as the embedding.
  std::vector<Pooling> pooling = {Pooling::Cls};
  /// Scales an embedding to the length 1.
  bool normalize = false;

  int64_t vocab_size = 30522;
  int64_t max_position_embeddings = 512;
  std::optional<int64_t> pad_token_id = {};
  int64_t hidden_size = 768;
  int64_t intermediate_size = 3072;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  Activation hidden_act = Activation::Gelu;
  double layer_norm_eps = 1e-12;
  double attention_dropout = 0;
  double classifier_dropout = 0;
  double initializer_range = 0.02;
  /// Keeps only each layer's input for backward.
  bool activation_checkpointing = false;

  /// Throws unless the sizes fit each other.
  void check() const;
  /// Then the last layer computes all after its attention only for the first token.
  bool pools_only_first() const { return pooling == std::vector{Pooling::Cls}; }
};

/// From texts to logits or embeddings.
class TextEncoder : public nn::Module {
 public:
  /// [N, num_labels], or the embeddings.
  Tensor encode(const TextBatch& texts) const;

  /// The most tokens of a text.
  virtual int64_t max_length() const { return options_.max_position_embeddings; }
  /// Whether an export has the input `token_type_ids`, which the texts of its run may have lacked.
  virtual bool takes_types(bool /*texts_had_types*/) const { return false; }

 protected:
  explicit TextEncoder(EncoderOptions options);

  /// The last layer's outputs: for a model that `pools_only_first`, those of the first tokens.
  virtual Tensor features(const TextBatch& texts) const = 0;
  virtual Tensor classify(const Tensor& pooled) const = 0;

 private:
  EncoderOptions options_;
};

/// Weights from a normal distribution, and biases of 0.
nn::Linear normal_linear(int64_t in_features, int64_t out_features, double std, bool bias = true);
nn::Embedding normal_table(int64_t rows, const EncoderOptions& options,
                           std::optional<int64_t> padding_idx = {});

}  // namespace ramet::models
