#pragma once

// BERT (Devlin et al., 2018), DistilBERT (Sanh et al., 2019) and RoBERTa (Liu et al., 2019), with the names
// and the shapes that the tensors have in Transformers' files.

#include <ramet/models/text_encoder.h>

namespace ramet::models {

/// They differ in their names and heads. DistilBERT has no token types, and RoBERTa's positions follow the
/// id of padding.
enum class BertVariant : uint8_t { Bert, DistilBert, Roberta };

struct BertOptions : EncoderOptions {
  BertVariant variant = BertVariant::Bert;
  int64_t type_vocab_size = 2;
  double hidden_dropout = 0;
};

class BertEmbeddings : public nn::Cloneable<BertEmbeddings> {
 public:
  explicit BertEmbeddings(const BertOptions& options);

  Tensor forward(const TextBatch& texts) const;
  void fields(nn::Visitor& v) override;

  nn::Child<nn::Embedding> word_embeddings;
  nn::Child<nn::Embedding> position_embeddings;
  nn::Child<nn::Embedding> token_type_embeddings{nullptr};
  nn::Child<nn::LayerNorm> norm;

 private:
  BertOptions options_;
};

class BertLayer : public nn::Cloneable<BertLayer> {
 public:
  explicit BertLayer(const BertOptions& options);

  /// With `only_first`, the result has only each text's first token.
  Tensor forward(const Tensor& input, const TextBatch& texts, bool only_first) const;
  void fields(nn::Visitor& v) override;

  nn::Child<nn::Linear> query;
  nn::Child<nn::Linear> key;
  nn::Child<nn::Linear> value;
  nn::Child<nn::Linear> output;
  nn::Child<nn::LayerNorm> attention_norm;
  nn::Child<nn::Linear> fc1;
  nn::Child<nn::Linear> fc2;
  nn::Child<nn::LayerNorm> output_norm;

 private:
  Tensor attend(const Tensor& input, const TextBatch& texts) const;
  Tensor finish(const Tensor& input, const Tensor& attended) const;

  BertOptions options_;
};

class Bert : public nn::Cloneable<Bert, TextEncoder> {
 public:
  explicit Bert(const BertOptions& options);

  int64_t max_length() const override;
  bool takes_types(bool texts_had_types) const override;
  void fields(nn::Visitor& v) override;

  nn::Child<BertEmbeddings> embeddings;
  nn::Child<nn::ModuleList<BertLayer>> layers;
  /// The head's two layers.
  nn::Child<nn::Linear> dense{nullptr};
  nn::Child<nn::Linear> classifier{nullptr};
  /// Embeddings make no use of the pooler, but Transformers expects it in their files. Zeros stand for none.
  nn::Buffer pooler_weight;
  nn::Buffer pooler_bias;

 private:
  Tensor features(const TextBatch& texts) const override;
  Tensor classify(const Tensor& pooled) const override;

  BertOptions options_;
};

}  // namespace ramet::models
