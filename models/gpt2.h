#pragma once

// GPT-2 (Radford et al., 2019), with the names and the shapes of Transformers' `GPT2LMHeadModel`.

#include <ramet/models/language_model.h>
#include <ramet/nn/containers.h>
#include <ramet/nn/embedding.h>
#include <ramet/nn/residual_stream.h>

namespace ramet::models {

/// The defaults are the smallest published model, without its dropout.
struct GPT2Options {
  int64_t vocab_size = 50257;
  int64_t n_positions = 1024;
  int64_t n_embd = 768;
  int64_t n_layer = 12;
  int64_t n_head = 12;
  /// The features inside each MLP; by default four times `n_embd`.
  std::optional<int64_t> n_inner = {};
  /// On the embeddings, the attention weights and both branches of each block.
  double dropout = 0;
  double layer_norm_epsilon = 1e-5;
  /// Keeps only each block's input for backward.
  bool activation_checkpointing = false;
};

class GPT2Attention : public nn::Cloneable<GPT2Attention> {
 public:
  explicit GPT2Attention(const GPT2Options& options);

  Tensor forward(const Tensor& x, nn::KeyValueCache* cache = nullptr) const;
  void fields(nn::Visitor& v) override;

  nn::Child<nn::Linear> c_attn;
  nn::Child<nn::Linear> c_proj;

 private:
  int64_t heads_;
  double dropout_;
};

class GPT2MLP : public nn::Cloneable<GPT2MLP> {
 public:
  explicit GPT2MLP(const GPT2Options& options);

  Tensor forward(const Tensor& x) const;
  void fields(nn::Visitor& v) override;

  nn::Child<nn::Linear> c_fc;
  nn::Child<nn::Linear> c_proj;

 private:
  double dropout_;
};

class GPT2Block : public nn::Cloneable<GPT2Block> {
 public:
  explicit GPT2Block(const GPT2Options& options);

  Tensor forward(const Tensor& input, nn::KeyValueCache* cache = nullptr) const;
  void forward(nn::ResidualStream& stream, nn::KeyValueCache* cache = nullptr) const;
  void fields(nn::Visitor& v) override;

  nn::Child<nn::LayerNorm> ln_1;
  nn::Child<GPT2Attention> attn;
  nn::Child<nn::LayerNorm> ln_2;
  nn::Child<GPT2MLP> mlp;
};

/// From ids [N, T] to features [N, T, n_embd]: the part to put another head on. Under an `AutocastGuard` they
/// may be bfloat16.
class GPT2Transformer : public nn::Cloneable<GPT2Transformer> {
 public:
  explicit GPT2Transformer(const GPT2Options& options = {});

  Tensor forward(const Tensor& ids, LanguageModel::Cache* cache = nullptr) const;
  void fields(nn::Visitor& v) override;

  const GPT2Options& options() const { return options_; }

  nn::Child<nn::Embedding> wte;
  nn::Child<nn::Embedding> wpe;
  nn::Child<nn::ModuleList<GPT2Block>> h;
  nn::Child<nn::LayerNorm> ln_f;

 private:
  GPT2Options options_;
};

/// From ids [N, T] to logits [N, T, vocab_size]. The head's weight is tied to the token embedding.
class GPT2 : public nn::Cloneable<GPT2, LanguageModel> {
 public:
  explicit GPT2(const GPT2Options& options = {});

  Tensor forward(const Tensor& ids) const;
  Tensor next_logits(const Tensor& ids, Cache& cache) const override;
  /// Nothing for a subclass, whose `forward` may be another.
  std::optional<HeadInput> forward_to_head(const Tensor& ids) const override;
  int64_t max_positions() const override { return options().n_positions; }
  void fields(nn::Visitor& v) override;

  const GPT2Options& options() const { return transformer->options(); }

  nn::Child<GPT2Transformer> transformer;
  nn::Child<nn::Linear> lm_head{nullptr};
};

}  // namespace ramet::models
