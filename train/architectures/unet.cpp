#include <ramet/models/unet.h>
#include <ramet/train/architectures/built_in.h>
#include <ramet/train/types/layer_support.h>

namespace ramet::train {
namespace {

using namespace value;

/// Values for each pixel are [C, H, W], or [H, W] for one.
int64_t outputs_for(const data::DatasetInfo& data) {
  if (data.target_shape.size() == 3) return data.target_shape[0];
  return std::max<int64_t>(data.classes, 1);
}

ModulePtr build_unet(const Json& model, ModelBuilder& builder) {
  builder.require_input(model, {"N", "C", "H", "W"});
  const int64_t depth = model["depth"].integer();
  const Tensor& images = builder.input();
  const int64_t smallest = (images.size(2) >> depth) * (images.size(3) >> depth);
  if (smallest == 0) {
    model["depth"].reject("the input " + images.sizes().str() + " is too small to be halved " +
                          std::to_string(depth) + " times");
  }
  const auto net = std::make_shared<models::UNet>(
      models::UNetOptions{.in_channels = images.size(1),
                          .num_classes = builder.size_or(model, "num_classes", outputs_for(builder.data())),
                          .width = model["width"].integer(),
                          .depth = depth,
                          .activation_checkpointing = model["activation_checkpointing"].boolean()});
  net->walk(images, [&](const std::string& name, const nn::Module& part, const Tensor& input) {
    return builder.follow(model, name, part, input);
  });
  builder.facts().features_last = false;
  if (smallest == 1) builder.facts().needs_two_samples = model.origin();
  return net;
}

}  // namespace

Architecture unet_architecture() {
  const Options options{
      {"width", integer({.min = 1, .max = 1 << 16}), 32,
       "The channels at the image's own size. They double each time that is halved."},
      {"depth", integer({.min = 1, .max = 10}), 4, "How often the image is halved."},
      {"num_classes", integer(kSize), kUnset, "The outputs for each pixel; by default the data's classes."},
      checkpointing_option("each block")};
  return {.declaration = {"unet", "U-Net, which gives scores for each pixel of an image.", options},
          .build = build_unet};
}

}  // namespace ramet::train
