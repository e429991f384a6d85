#include <fmt/format.h>
#include <ramet/core/ops.h>
#include <ramet/models/unet.h>
#include <ramet/nn/checkpointed.h>
#include <ramet/nn/fused_batch_norm.h>

namespace ramet::models {

UNetBlock::UNetBlock(int64_t in_channels, int64_t out_channels)
    : conv1(nn::Conv2d(in_channels, out_channels, 3, {.padding = 1, .bias = false})),
      bn1(out_channels),
      conv2(nn::Conv2d(out_channels, out_channels, 3, {.padding = 1, .bias = false})),
      bn2(out_channels) {}

Tensor UNetBlock::forward(const Tensor& input) const {
  return nn::batch_norm_relu(conv2(nn::batch_norm_relu(conv1(input), bn1)), bn2);
}

void UNetBlock::fields(nn::Visitor& v) {
  v("conv1", conv1);
  v("bn1", bn1);
  v("conv2", conv2);
  v("bn2", bn2);
}

UNet::UNet(const UNetOptions& options) : head(nn::Conv2d(options.width, options.num_classes, 1)) {
  const auto add_block = [&](nn::ModuleList<>& blocks, int64_t in_channels, int64_t out_channels) {
    const UNetBlock block(in_channels, out_channels);
    if (options.activation_checkpointing) {
      blocks.push_back(nn::Checkpointed(block));
    } else {
      blocks.push_back(block);
    }
  };
  int64_t channels = options.width;
  add_block(*encoder, options.in_channels, channels);
  for (int64_t level = 0; level < options.depth; ++level, channels *= 2)
    add_block(*encoder, channels, 2 * channels);
  for (int64_t level = 0; level < options.depth; ++level, channels /= 2) {
    upsample->push_back(nn::ConvTranspose2d(channels, channels / 2, 2, {.stride = 2}));
    add_block(*decoder, channels, channels / 2);
  }
}

Tensor UNet::walk(const Tensor& images, const Call& call) const {
  const int64_t least = int64_t{1} << decoder->size();
  if (images.dim() != 4 || std::min(images.size(2), images.size(3)) < least) {
    throw Error(
        fmt::format("UNet: with depth {}, expected images of [N, C, H, W] with sides of {} or more, got {}",
                    decoder->size(), least, images.sizes().str()));
  }
  const auto apply = [&](std::string_view list, const nn::ModuleList<>& parts, size_t index,
                         const Tensor& x) {
    return call ? call(fmt::format("{}.{}", list, index), *parts[index], x) : parts[index](x);
  };
  std::vector<Tensor> skipped;
  Tensor x = apply("encoder", *encoder, 0, images);
  for (size_t level = 1; level < encoder->size(); ++level)
    x = apply("encoder", *encoder, level, max_pool2d(skipped.emplace_back(x), 2));
  for (size_t level = 0; level < decoder->size(); ++level, skipped.pop_back()) {
    const Tensor& beside = skipped.back();
    x = apply("upsample", *upsample, level, x);
    // Pooling has dropped the last row or column of an odd size.
    if (x.sizes() != beside.sizes())
      x = pad(x, {0, beside.size(3) - x.size(3), 0, beside.size(2) - x.size(2)});
    x = apply("decoder", *decoder, level, cat({beside, x}, 1));
  }
  return call ? call("head", *head, x) : head(x);
}

void UNet::fields(nn::Visitor& v) {
  v("encoder", encoder);
  v("upsample", upsample);
  v("decoder", decoder);
  v("head", head);
}

}  // namespace ramet::models
