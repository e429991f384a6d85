#include <ramet/core/ops.h>
#include <ramet/models/hf_resnet.h>
#include <ramet/models/require.h>
#include <ramet/nn/checkpointed.h>
#include <ramet/nn/fused_batch_norm.h>
#include <ramet/nn/init.h>
#include <ramet/nn/pooling.h>

namespace ramet::models {

NormedConv::NormedConv(int64_t in_channels, int64_t out_channels, int64_t kernel_size, int64_t stride)
    : convolution(nn::Conv2d(in_channels, out_channels, kernel_size,
                             {.stride = stride, .padding = kernel_size / 2, .bias = false})),
      normalization(out_channels) {
  nn::init::kaiming_normal_(
      convolution->weight, {.mode = nn::init::FanMode::FanOut, .nonlinearity = nn::init::Nonlinearity::ReLU});
}

void NormedConv::fields(nn::Visitor& v) {
  v("convolution", convolution);
  v("normalization", normalization);
}

HfResNetStem::HfResNetStem(const HfResNetOptions& options)
    : embedder(options.num_channels, options.embedding_size, 7, 2),
      pooler(nn::MaxPool2d(3, {.stride = 2, .padding = 1})) {}

Tensor HfResNetStem::forward(const Tensor& images) const {
  require(images.dim() == 4, "ResNet: expected images of [N, C, H, W], got {}", images.sizes().str());
  return nn::batch_norm_relu_pool(embedder->convolution(images), embedder->normalization, pooler);
}

void HfResNetStem::fields(nn::Visitor& v) {
  v("embedder", embedder);
  v("pooler", pooler);
}

HfResNetBlock::HfResNetBlock(int64_t in_channels, int64_t out_channels, int64_t stride,
                             const HfResNetOptions& options) {
  if (stride != 1 || in_channels != out_channels) shortcut = NormedConv(in_channels, out_channels, 1, stride);
  if (!options.bottleneck) {
    layer = {NormedConv(in_channels, out_channels, 3, stride), NormedConv(out_channels, out_channels, 3)};
    return;
  }
  const int64_t width = out_channels / 4;
  require(width > 0, "a bottleneck needs four channels or more, and has {}", out_channels);
  const bool is_early = options.downsample_in_bottleneck;
  layer = {NormedConv(in_channels, width, 1, is_early ? stride : 1),
           NormedConv(width, width, 3, is_early ? 1 : stride), NormedConv(width, out_channels, 1)};
}

Tensor HfResNetBlock::forward(const Tensor& input) const {
  Tensor x = layer.front()->convolution(input);
  for (size_t i = 1; i < layer.size(); ++i)
    x = layer[i]->convolution(nn::batch_norm_relu(x, layer[i - 1]->normalization));
  return nn::batch_norm_add_relu(x, layer.back()->normalization, shortcut ? shortcut(input) : input);
}

void HfResNetBlock::fields(nn::Visitor& v) {
  v("shortcut", shortcut);
  v("layer", layer);
}

HfResNet::HfResNet(const HfResNetOptions& options) : stem(options), stages(options.depths.size()) {
  require(options.hidden_sizes.size() == stages.size(), "there are {} hidden_sizes for {} depths",
          options.hidden_sizes.size(), stages.size());
  int64_t channels = options.embedding_size;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (int64_t i = 0; i < options.depths[stage]; ++i) {
      const bool halves = i == 0 && (stage > 0 || options.downsample_in_first_stage);
      const nn::Child<nn::Module> block =
          HfResNetBlock(channels, options.hidden_sizes[stage], halves ? 2 : 1, options);
      channels = options.hidden_sizes[stage];
      stages[stage]->push_back(
          options.activation_checkpointing ? nn::Child<nn::Module>(nn::Checkpointed(block)) : block);
    }
  }
  classifier = nn::Linear(channels, options.num_labels);
}

Tensor HfResNet::forward(const Tensor& images) const {
  Tensor x = stem(images);
  for (const nn::Child<nn::Sequential>& stage : stages) x = stage(x);
  return classifier(adaptive_avg_pool2d(x, 1).flatten(1));
}

void HfResNet::fields(nn::Visitor& v) {
  v("resnet.embedder", stem);
  for (size_t i = 0; i < stages.size(); ++i) v(fmt::format("resnet.encoder.stages.{}.layers", i), stages[i]);
  v("classifier.1", classifier);
}

}  // namespace ramet::models
