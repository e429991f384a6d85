#include <fmt/format.h>
#include <ramet/core/ops.h>
#include <ramet/models/resnet.h>
#include <ramet/nn/checkpointed.h>
#include <ramet/nn/fused_batch_norm.h>
#include <ramet/nn/init.h>
#include <ramet/nn/pooling.h>

namespace ramet::models {
namespace {

constexpr int64_t kStemWidth = 64;
constexpr int64_t kBottleneckExpansion = 4;
constexpr int64_t kShallowestWithBottlenecks = 50;

std::array<int, 4> blocks_per_layer(int64_t depth) {
  switch (depth) {
    case 18: return {2, 2, 2, 2};
    case 34:
    case 50: return {3, 4, 6, 3};
    case 101: return {3, 4, 23, 3};
    case 152: return {3, 8, 36, 3};
    default: throw Error(fmt::format("ResNet: depth must be 18, 34, 50, 101 or 152, got {}", depth));
  }
}

/// It has no bias, since batch norm follows.
nn::Conv2d convolution(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride = 1) {
  nn::Conv2d layer(in_channels, out_channels, kernel_size,
                   {.stride = stride, .padding = kernel_size / 2, .bias = false});
  nn::init::kaiming_normal_(
      layer.weight, {.mode = nn::init::FanMode::FanOut, .nonlinearity = nn::init::Nonlinearity::ReLU});
  return layer;
}

}  // namespace

ResNetBlock::ResNetBlock(int64_t in_channels, int64_t width, int64_t stride, bool bottleneck)
    : conv1(bottleneck ? convolution(in_channels, width, 1) : convolution(in_channels, width, 3, stride)),
      bn1(width),
      conv2(convolution(width, width, 3, bottleneck ? stride : 1)),
      bn2(width) {
  if (bottleneck) {
    conv3 = convolution(width, kBottleneckExpansion * width, 1);
    bn3 = nn::BatchNorm(kBottleneckExpansion * width);
  }
  if (stride != 1 || in_channels != out_channels()) {
    downsample =
        nn::Sequential(convolution(in_channels, out_channels(), 1, stride), nn::BatchNorm(out_channels()));
  }
}

Tensor ResNetBlock::forward(const Tensor& input) const {
  Tensor x = conv2(nn::batch_norm_relu(conv1(input), bn1));
  if (conv3) x = conv3(nn::batch_norm_relu(x, bn2));
  return nn::batch_norm_add_relu(x, conv3 ? bn3 : bn2, downsample ? downsample(input) : input);
}

void ResNetBlock::fields(nn::Visitor& v) {
  v("conv1", conv1);
  v("bn1", bn1);
  v("conv2", conv2);
  v("bn2", bn2);
  v("conv3", conv3);
  v("bn3", bn3);
  v("downsample", downsample);
}

ResNet::ResNet(const ResNetOptions& options)
    : conv1(options.stem == ResNetStem::ImageNet ? convolution(options.in_channels, kStemWidth, 7, 2)
                                                 : convolution(options.in_channels, kStemWidth, 3)),
      bn1(kStemWidth) {
  if (options.stem == ResNetStem::ImageNet) maxpool = nn::MaxPool2d(3, {.stride = 2, .padding = 1});
  const std::array<int, 4> blocks = blocks_per_layer(options.depth);
  int64_t channels = kStemWidth;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    for (int i = 0; i < blocks[layer]; ++i) {
      const ResNetBlock block(channels, kStemWidth << layer, layer > 0 && i == 0 ? 2 : 1,
                              options.depth >= kShallowestWithBottlenecks);
      channels = block.out_channels();
      if (options.activation_checkpointing) {
        layers[layer]->push_back(nn::Checkpointed(block));
      } else {
        layers[layer]->push_back(block);
      }
    }
  }
  fc = nn::Linear(channels, options.num_classes);
}

Tensor ResNet::features(const Tensor& images) const {
  if (images.dim() != 4)
    throw Error(fmt::format("ResNet: expected images of [N, C, H, W], got {}", images.sizes().str()));
  Tensor x = nn::batch_norm_relu_pool(conv1(images), bn1, maxpool);
  for (const nn::Child<nn::Sequential>& layer : layers) x = layer(x);
  return adaptive_avg_pool2d(x, 1).flatten(1);
}

void ResNet::fields(nn::Visitor& v) {
  v("conv1", conv1);
  v("bn1", bn1);
  v("maxpool", maxpool);
  for (size_t i = 0; i < layers.size(); ++i) v("layer" + std::to_string(i + 1), layers[i]);
  v("fc", fc);
}

}  // namespace ramet::models
