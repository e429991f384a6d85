#pragma once

// Llama (Touvron et al., 2023), with the names, the shapes and the options of Transformers'
// `LlamaForCausalLM`. Further options make it Qwen2, Qwen3, Mistral, SmolLM3 or Gemma 3.

#include <ramet/models/language_model.h>
#include <ramet/nn/containers.h>
#include <ramet/nn/embedding.h>
#include <ramet/nn/residual_stream.h>
#include <ramet/nn/rotary.h>

#include <bitset>

namespace ramet::models {

enum class RopeType : uint8_t { Default, Linear, Llama3, Yarn };

/// Slows the rotations by `factor`, for a longer context. `Linear` slows all of them. `Llama3` slows those
/// that turn fewer than `low_freq_factor` times in the original context, keeps those that turn more than
/// `high_freq_factor` times, and blends between. `Yarn` (Peng et al., 2023) does so with `beta_slow` and
/// `beta_fast`, and also sharpens attention.
struct RopeScaling {
  RopeType rope_type = RopeType::Default;
  double factor = 1;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  int64_t original_max_position_embeddings = 8192;
  double beta_fast = 32;
  double beta_slow = 1;
  /// For `Yarn`: multiplies queries and keys. By default 1 + ln(factor) / 10.
  std::optional<double> attention_factor = {};
};

/// Bit i stands for layer i.
using LayerSet = std::bitset<512>;

enum class GateActivation : uint8_t { Silu, GeluTanh };

/// The defaults are the first published model of 7 billion parameters.
struct LlamaOptions {
  int64_t vocab_size = 32000;
  int64_t max_position_embeddings = 2048;
  int64_t hidden_size = 4096;
  int64_t intermediate_size = 11008;
  int64_t num_hidden_layers = 32;
  int64_t num_attention_heads = 32;
  /// By default one for each attention head.
  std::optional<int64_t> num_key_value_heads = {};
  /// By default hidden_size / num_attention_heads.
  std::optional<int64_t> head_dim = {};
  double rms_norm_eps = 1e-6;
  double rope_theta = 10000;
  RopeScaling rope_scaling = {};
  bool attention_bias = false;
  bool mlp_bias = false;
  double attention_dropout = 0;
  bool tie_word_embeddings = false;
  double initializer_range = 0.02;
  /// The embedding's `padding_idx`.
  std::optional<int64_t> pad_token_id = {};
  /// Keeps only each layer's input for backward.
  bool activation_checkpointing = false;

  // The rest is what other families change.

  /// Gives queries, keys and values a bias even without `attention_bias`, as in Qwen2.
  bool qkv_bias = false;
  /// Normalises each head of the queries and keys before it is rotated, as in Qwen3 and Gemma 3.
  bool qk_norm = false;
  /// If not 0, a token sees only this many tokens, itself included, but in the `full_attention_layers`.
  int64_t sliding_window = 0;
  LayerSet full_attention_layers = {};
  /// Takes the place of `rope_theta` and `rope_scaling` in the layers with a window, as in Gemma 3.
  std::optional<double> rope_local_base_freq = {};
  /// These layers do not rotate their queries and keys, as in SmolLM3.
  LayerSet unrotated_layers = {};
  /// Multiplies the scores of attention. By default 1 / sqrt(head_dim).
  std::optional<double> attention_scale = {};
  /// Multiplies the embeddings, but not a tied head.
  double embedding_scale = 1;
  GateActivation hidden_act = GateActivation::Silu;
  /// Every norm multiplies by 1 + its weight, which starts at zero, as in Gemma.
  bool zero_centered_norms = false;
  /// Each branch of a layer also ends with a norm, as in Gemma 3.
  bool sandwich_norms = false;

  /// The window of a layer, or 0 if it sees all earlier tokens.
  int64_t window_of(int64_t layer) const;
  bool rotates(int64_t layer) const;
};

class LlamaAttention : public nn::Cloneable<LlamaAttention> {
 public:
  /// For a model whose layers are all alike.
  explicit LlamaAttention(const LlamaOptions& options);
  LlamaAttention(const LlamaOptions& options, int64_t layer);

  Tensor forward(const Tensor& x, const nn::Rotation& rotate, nn::KeyValueCache* cache = nullptr) const;
  void fields(nn::Visitor& v) override;

  nn::Child<nn::Linear> q_proj;
  nn::Child<nn::Linear> k_proj;
  nn::Child<nn::Linear> v_proj;
  nn::Child<nn::Linear> o_proj;
  /// Both are absent without `qk_norm`.
  nn::Child<nn::RMSNorm> q_norm{nullptr};
  nn::Child<nn::RMSNorm> k_norm{nullptr};

 private:
  int64_t heads_;
  int64_t key_heads_;
  double dropout_;
  int64_t window_;
  bool rotates_;
  std::optional<double> scale_;
};

/// SwiGLU, or GeGLU with another `hidden_act`.
class LlamaMLP : public nn::Cloneable<LlamaMLP> {
 public:
  explicit LlamaMLP(const LlamaOptions& options);

  Tensor forward(const Tensor& x) const;
  void fields(nn::Visitor& v) override;

  nn::Child<nn::Linear> gate_proj;
  nn::Child<nn::Linear> up_proj;
  nn::Child<nn::Linear> down_proj;

 private:
  GateActivation activation_;
};

class LlamaDecoderLayer : public nn::Cloneable<LlamaDecoderLayer> {
 public:
  /// For a model whose layers are all alike.
  explicit LlamaDecoderLayer(const LlamaOptions& options);
  LlamaDecoderLayer(const LlamaOptions& options, int64_t layer);

  Tensor forward(const Tensor& input, const nn::Rotation& rotate, nn::KeyValueCache* cache = nullptr) const;
  void forward(nn::ResidualStream& stream, const nn::Rotation& rotate,
               nn::KeyValueCache* cache = nullptr) const;
  void fields(nn::Visitor& v) override;

  nn::Child<LlamaAttention> self_attn;
  nn::Child<LlamaMLP> mlp;
  nn::Child<nn::RMSNorm> input_layernorm;
  /// It starts the MLP's branch, or with `sandwich_norms` ends that of attention.
  nn::Child<nn::RMSNorm> post_attention_layernorm;
  /// Both are absent without `sandwich_norms`.
  nn::Child<nn::RMSNorm> pre_feedforward_layernorm{nullptr};
  nn::Child<nn::RMSNorm> post_feedforward_layernorm{nullptr};
};

/// From ids [N, T] to features [N, T, hidden_size]: the part to put another head on. Under an `AutocastGuard`
/// they may be bfloat16.
class LlamaTransformer : public nn::Cloneable<LlamaTransformer> {
 public:
  explicit LlamaTransformer(const LlamaOptions& options);

  Tensor forward(const Tensor& ids, LanguageModel::Cache* cache = nullptr) const;
  void fields(nn::Visitor& v) override;

  const LlamaOptions& options() const { return options_; }

  nn::Child<nn::Embedding> embed_tokens;
  nn::Child<nn::ModuleList<LlamaDecoderLayer>> layers;
  nn::Child<nn::RMSNorm> norm;

 private:
  LlamaOptions options_;
};

/// From ids [N, T] to logits [N, T, vocab_size].
class Llama : public nn::Cloneable<Llama, LanguageModel> {
 public:
  explicit Llama(const LlamaOptions& options);

  Tensor forward(const Tensor& ids) const;
  Tensor next_logits(const Tensor& ids, Cache& cache) const override;
  /// Nothing for a subclass, whose `forward` may be another.
  std::optional<HeadInput> forward_to_head(const Tensor& ids) const override;
  int64_t max_positions() const override { return options().max_position_embeddings; }
  void fields(nn::Visitor& v) override;

  const LlamaOptions& options() const { return model->options(); }

  nn::Child<LlamaTransformer> model;
  nn::Child<nn::Linear> lm_head{nullptr};
};

}  // namespace ramet::models
