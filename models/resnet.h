#pragma once

// ResNet (He et al., 2015), with torchvision's names, initial values and placement of strides.

#include <ramet/nn/containers.h>
#include <ramet/nn/conv.h>
#include <ramet/nn/linear.h>
#include <ramet/nn/normalization.h>

namespace ramet::models {

enum class ResNetStem : uint8_t {
  ImageNet,  ///< A 7x7 convolution and max pooling, which each halve the image.
  Cifar      ///< A 3x3 convolution that keeps the size, for small images.
};

struct ResNetOptions {
  int64_t depth = 18;  ///< 18, 34, 50, 101 or 152.
  ResNetStem stem = ResNetStem::ImageNet;
  int64_t in_channels = 3;
  int64_t num_classes = 1000;
  /// Keeps only each block's input for backward.
  bool activation_checkpointing = false;
};

/// Two 3x3 convolutions of `width` channels or, as a bottleneck, a 1x1, a 3x3 and a 1x1 that gives four times
/// `width`.
class ResNetBlock : public nn::Cloneable<ResNetBlock> {
 public:
  ResNetBlock(int64_t in_channels, int64_t width, int64_t stride, bool bottleneck);

  Tensor forward(const Tensor& input) const;
  void fields(nn::Visitor& v) override;

  int64_t out_channels() const { return (bn3 ? bn3 : bn2)->num_features(); }

  nn::Child<nn::Conv2d> conv1;
  nn::Child<nn::BatchNorm> bn1;
  nn::Child<nn::Conv2d> conv2;
  nn::Child<nn::BatchNorm> bn2;
  nn::Child<nn::Conv2d> conv3{nullptr};
  nn::Child<nn::BatchNorm> bn3{nullptr};
  /// Present where the block changes the shape.
  nn::Child<nn::Sequential> downsample{nullptr};
};

/// From images [N, in_channels, H, W] of any size to logits [N, num_classes].
class ResNet : public nn::Cloneable<ResNet> {
 public:
  explicit ResNet(const ResNetOptions& options = {});

  Tensor forward(const Tensor& images) const { return fc(features(images)); }
  /// What `fc` gets: [N, 512], or [N, 2048] from depth 50 on.
  Tensor features(const Tensor& images) const;
  void fields(nn::Visitor& v) override;

  nn::Child<nn::Conv2d> conv1;
  nn::Child<nn::BatchNorm> bn1;
  nn::Child<nn::Module> maxpool{nullptr};
  /// Named "layer1" to "layer4".
  std::array<nn::Child<nn::Sequential>, 4> layers;
  nn::Child<nn::Linear> fc{nullptr};
};

}  // namespace ramet::models
