#pragma once

// U-Net (Ronneberger et al., 2015), with padded convolutions and batch norm.

#include <ramet/nn/containers.h>
#include <ramet/nn/conv.h>
#include <ramet/nn/normalization.h>
#include <ramet/nn/upsampling.h>

namespace ramet::models {

struct UNetOptions {
  int64_t in_channels = 3;
  int64_t num_classes = 2;
  /// The channels at the image's own size. They double each time that is halved.
  int64_t width = 32;
  /// How often the image is halved.
  int64_t depth = 4;
  /// Keeps only each block's input for backward.
  bool activation_checkpointing = false;
};

/// Two 3x3 convolutions, each followed by batch norm and ReLU.
class UNetBlock : public nn::Cloneable<UNetBlock> {
 public:
  UNetBlock(int64_t in_channels, int64_t out_channels);

  Tensor forward(const Tensor& input) const;
  void fields(nn::Visitor& v) override;

  nn::Child<nn::Conv2d> conv1;
  nn::Child<nn::BatchNorm> bn1;
  nn::Child<nn::Conv2d> conv2;
  nn::Child<nn::BatchNorm> bn2;
};

/// From images [N, in_channels, H, W] to logits [N, num_classes, H, W]. Each side is at least 2^depth.
class UNet : public nn::Cloneable<UNet> {
 public:
  /// Gives the output of a part, which it is told the name of.
  using Call = std::function<Tensor(const std::string& name, const nn::Module& part, const Tensor& input)>;

  explicit UNet(const UNetOptions& options = {});

  Tensor forward(const Tensor& images) const { return walk(images, {}); }
  /// `forward`, with `call` in place of each call of a part, if it is set.
  Tensor walk(const Tensor& images, const Call& call) const;
  void fields(nn::Visitor& v) override;

  /// From the image's own size down to the smallest.
  nn::Child<nn::ModuleList<>> encoder;
  /// These two go back up.
  nn::Child<nn::ModuleList<>> upsample;
  nn::Child<nn::ModuleList<>> decoder;
  nn::Child<nn::Conv2d> head;
};

}  // namespace ramet::models
