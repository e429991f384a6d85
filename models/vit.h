#pragma once

// The vision transformer (Dosovitskiy et al., 2020) and DINOv2 (Oquab et al., 2023), with the names and the
// shapes that the tensors have in Transformers' files.

#include <ramet/core/ops/feed_forward.h>
#include <ramet/nn/containers.h>
#include <ramet/nn/conv.h>
#include <ramet/nn/linear.h>
#include <ramet/nn/residual_stream.h>

namespace ramet::models {

/// DINOv2 has other names, scales each branch, and classifies by the mean patch beside the class token.
enum class ViTVariant : uint8_t { ViT, Dinov2 };

struct ViTOptions {
  ViTVariant variant = ViTVariant::ViT;
  int64_t num_labels = 1000;
  int64_t num_channels = 3;
  /// The height and width that the positions are learnt for.
  Dims image_size = {224, 224};
  int64_t patch_size = 16;
  int64_t hidden_size = 768;
  int64_t intermediate_size = 3072;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  Activation hidden_act = Activation::Gelu;
  bool qkv_bias = true;
  double layer_norm_eps = 1e-12;
  double hidden_dropout_prob = 0;
  double attention_probs_dropout_prob = 0;
  double initializer_range = 0.02;
  /// Keeps only each block's input for backward.
  bool activation_checkpointing = false;

  // Only DINOv2 has these.
  double layerscale_value = 1;
  double drop_path_rate = 0;
  bool use_swiglu_ffn = false;
  bool use_mask_token = true;
};

/// `positions` [1, 1 + patches, features] for a grid of other rows and columns, by bicubic resizing.
Tensor resized_positions(const Tensor& positions, const Dims& grid, const Dims& new_grid);

/// From images [N, C, H, W] of any size to tokens [N, 1 + patches, hidden_size].
class ViTEmbeddings : public nn::Cloneable<ViTEmbeddings> {
 public:
  explicit ViTEmbeddings(const ViTOptions& options);

  Tensor forward(const Tensor& images) const;
  void fields(nn::Visitor& v) override;

  nn::Parameter cls_token;
  nn::Parameter position_embeddings;
  /// Only pretraining uses it, but Transformers expects it in DINOv2's files.
  nn::Buffer mask_token;
  nn::Child<nn::Conv2d> projection;

 private:
  Dims grid_;
  double dropout_;
};

class ViTBlock : public nn::Cloneable<ViTBlock> {
 public:
  explicit ViTBlock(const ViTOptions& options);

  Tensor forward(const Tensor& input) const;
  void forward(nn::ResidualStream& stream) const;
  void fields(nn::Visitor& v) override;

  nn::Child<nn::LayerNorm> norm1;
  nn::Child<nn::Linear> query;
  nn::Child<nn::Linear> key;
  nn::Child<nn::Linear> value;
  nn::Child<nn::Linear> output;
  nn::Child<nn::LayerNorm> norm2;
  /// With SwiGLU, the first half of its outputs gates the second.
  nn::Child<nn::Linear> fc1;
  nn::Child<nn::Linear> fc2;
  nn::Parameter layer_scale1;
  nn::Parameter layer_scale2;

 private:
  Tensor attend(const Tensor& x) const;
  Tensor mlp(const Tensor& x) const;
  Tensor scaled(const Tensor& branch, const Tensor& scale) const;

  ViTOptions options_;
};

/// From images [N, C, H, W] to logits [N, num_labels].
class ViT : public nn::Cloneable<ViT> {
 public:
  explicit ViT(const ViTOptions& options = {});

  Tensor forward(const Tensor& images) const;
  /// What the classifier gets of the normalised tokens.
  Tensor pooled(const Tensor& tokens) const;
  void fields(nn::Visitor& v) override;

  nn::Child<ViTEmbeddings> embeddings;
  nn::Child<nn::ModuleList<ViTBlock>> blocks;
  nn::Child<nn::LayerNorm> layernorm;
  nn::Child<nn::Linear> classifier{nullptr};

 private:
  ViTOptions options_;
};

}  // namespace ramet::models
