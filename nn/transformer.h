#pragma once

// The layers of "Attention Is All You Need". Inputs and masks are those of `MultiheadAttention`.

#include <ramet/core/ops/feed_forward.h>
#include <ramet/nn/attention.h>
#include <ramet/nn/containers.h>
#include <ramet/nn/dropout.h>
#include <ramet/nn/normalization.h>

namespace ramet::nn {

struct TransformerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  Activation activation = Activation::Relu;
  double layer_norm_eps = 1e-5;
  /// Takes and gives [batch, time, features] instead of [time, batch, features].
  bool batch_first = false;
  /// Normalises the input of each branch, instead of the sum after it.
  bool norm_first = false;
  bool bias = true;
  /// Makes self-attention causal in every call; in a `Transformer`, only the decoder's.
  bool is_causal = false;
};

/// Self-attention and a feed-forward network, each with a residual sum and a layer norm.
class TransformerEncoderLayer : public Cloneable<TransformerEncoderLayer> {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerOptions& options = {});

  Tensor forward(const Tensor& src, const AttentionMasks& masks = {}) const;
  void fields(Visitor& v) override;

  const TransformerOptions& options() const { return options_; }

  Child<MultiheadAttention> self_attn;
  Child<Linear> linear1;
  Child<Dropout> dropout;
  Child<Linear> linear2;
  Child<LayerNorm> norm1;
  Child<LayerNorm> norm2;
  Child<Dropout> dropout1;
  Child<Dropout> dropout2;
  /// If present, it runs in place of the options' activation.
  Child<Module> activation{nullptr};

 private:
  TransformerOptions options_;
};

/// The same, with attention to `memory` between the two.
class TransformerDecoderLayer : public Cloneable<TransformerDecoderLayer> {
 public:
  TransformerDecoderLayer(int64_t d_model, int64_t nhead, const TransformerOptions& options = {});

  Tensor forward(const Tensor& tgt, const Tensor& memory, const AttentionMasks& tgt_masks = {},
                 const AttentionMasks& memory_masks = {}) const;
  void fields(Visitor& v) override;

  const TransformerOptions& options() const { return options_; }

  Child<MultiheadAttention> self_attn;
  Child<MultiheadAttention> multihead_attn;
  Child<Linear> linear1;
  Child<Dropout> dropout;
  Child<Linear> linear2;
  Child<LayerNorm> norm1;
  Child<LayerNorm> norm2;
  Child<LayerNorm> norm3;
  Child<Dropout> dropout1;
  Child<Dropout> dropout2;
  Child<Dropout> dropout3;
  /// If present, it runs in place of the options' activation.
  Child<Module> activation{nullptr};

 private:
  TransformerOptions options_;
};

/// Clones of one layer, which all start with its weights, and perhaps a last norm.
class TransformerEncoder : public Cloneable<TransformerEncoder> {
 public:
  TransformerEncoder(const Child<TransformerEncoderLayer>& layer, int64_t num_layers,
                     Child<Module> last_norm = nullptr);

  Tensor forward(const Tensor& src, const AttentionMasks& masks = {}) const;
  void fields(Visitor& v) override;

  ModuleList<TransformerEncoderLayer> layers;
  Child<Module> norm;
};

class TransformerDecoder : public Cloneable<TransformerDecoder> {
 public:
  TransformerDecoder(const Child<TransformerDecoderLayer>& layer, int64_t num_layers,
                     Child<Module> last_norm = nullptr);

  Tensor forward(const Tensor& tgt, const Tensor& memory, const AttentionMasks& tgt_masks = {},
                 const AttentionMasks& memory_masks = {}) const;
  void fields(Visitor& v) override;

  ModuleList<TransformerDecoderLayer> layers;
  Child<Module> norm;
};

/// An encoder and a decoder, each with a last layer norm. Every matrix is drawn by `xavier_uniform_`.
class Transformer : public Cloneable<Transformer> {
 public:
  explicit Transformer(int64_t d_model = 512, int64_t nhead = 8, int64_t num_encoder_layers = 6,
                       int64_t num_decoder_layers = 6, const TransformerOptions& options = {});

  Tensor forward(const Tensor& src, const Tensor& tgt, const AttentionMasks& src_masks = {},
                 const AttentionMasks& tgt_masks = {}, const AttentionMasks& memory_masks = {}) const;
  void fields(Visitor& v) override;

  Child<TransformerEncoder> encoder{nullptr};
  Child<TransformerDecoder> decoder{nullptr};
};

}  // namespace ramet::nn
