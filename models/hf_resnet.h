#pragma once

// ResNet with stages of any width and depth, under the names of Transformers' `ResNetForImageClassification`.

#include <ramet/nn/containers.h>
#include <ramet/nn/conv.h>
#include <ramet/nn/linear.h>
#include <ramet/nn/normalization.h>

namespace ramet::models {

/// The defaults are ResNet-50.
struct HfResNetOptions {
  int64_t num_labels = 1000;
  int64_t num_channels = 3;
  int64_t embedding_size = 64;
  /// The channels that each stage gives, and its blocks.
  std::vector<int64_t> hidden_sizes = {256, 512, 1024, 2048};
  std::vector<int64_t> depths = {3, 4, 6, 3};
  bool bottleneck = true;
  bool downsample_in_first_stage = false;
  /// Gives a bottleneck's stride to its first convolution, as the original paper does.
  bool downsample_in_bottleneck = false;
  /// Keeps only each block's input for backward.
  bool activation_checkpointing = false;
};

/// A convolution and its batch norm. Their owner calls the two, so that the norm fuses with what follows.
class NormedConv : public nn::Cloneable<NormedConv> {
 public:
  NormedConv(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride = 1);

  Tensor forward(const Tensor& input) const { return normalization(convolution(input)); }
  void fields(nn::Visitor& v) override;

  nn::Child<nn::Conv2d> convolution;
  nn::Child<nn::BatchNorm> normalization;
};

class HfResNetStem : public nn::Cloneable<HfResNetStem> {
 public:
  explicit HfResNetStem(const HfResNetOptions& options);

  Tensor forward(const Tensor& images) const;
  void fields(nn::Visitor& v) override;

  nn::Child<NormedConv> embedder;
  nn::Child<nn::Module> pooler;
};

class HfResNetBlock : public nn::Cloneable<HfResNetBlock> {
 public:
  HfResNetBlock(int64_t in_channels, int64_t out_channels, int64_t stride, const HfResNetOptions& options);

  Tensor forward(const Tensor& input) const;
  void fields(nn::Visitor& v) override;

  /// Present where the block changes the shape.
  nn::Child<NormedConv> shortcut{nullptr};
  std::vector<nn::Child<NormedConv>> layer;
};

/// From images [N, num_channels, H, W] of any size to logits [N, num_labels].
class HfResNet : public nn::Cloneable<HfResNet> {
 public:
  explicit HfResNet(const HfResNetOptions& options = {});

  Tensor forward(const Tensor& images) const;
  void fields(nn::Visitor& v) override;

  nn::Child<HfResNetStem> stem;
  std::vector<nn::Child<nn::Sequential>> stages;
  nn::Child<nn::Linear> classifier{nullptr};
};

}  // namespace ramet::models
