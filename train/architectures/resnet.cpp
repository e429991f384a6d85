#include <ramet/models/resnet.h>
#include <ramet/train/architectures/built_in.h>
#include <ramet/train/types/layer_support.h>

namespace ramet::train {
namespace {

using namespace value;

ModulePtr build_resnet(const Json& model, ModelBuilder& builder) {
  builder.require_input(model, {"N", "C", "H", "W"});
  const data::DatasetInfo& data = builder.data();
  // Several labels of one sample each say yes or no, and each has an output.
  const int64_t targets = data.target_shape.product();
  const auto net = std::make_shared<models::ResNet>(models::ResNetOptions{
      .depth = model["depth"].integer(),
      .stem = model["stem"].string() == "cifar" ? models::ResNetStem::Cifar : models::ResNetStem::ImageNet,
      .in_channels = builder.input().size(1),
      .num_classes =
          builder.size_or(model, "num_classes", data.classes > 0 && targets == 1 ? data.classes : targets),
      .activation_checkpointing = model["activation_checkpointing"].boolean()});

  Tensor x = builder.input();
  for (const auto& [name, part] : net->named_children()) {
    if (part == net->fc.get()) {
      if (x.sizes().slice(2).product() == 1) builder.facts().needs_two_samples = model.origin();
      x = x.mean({2, 3});
    }
    x = builder.follow(model, name, *part, x);
  }
  return net;
}

}  // namespace

Architecture resnet_architecture() {
  const Options options{
      {"depth", integer(kAtLeastOne), 18, "18, 34, 50, 101 or 152."},
      {"stem", choice({"imagenet", "cifar"}), "imagenet",
       "`imagenet` starts by shrinking the image to a quarter of its side; `cifar` keeps its size, "
       "and suits sides below 64."},
      {"num_classes", integer(kSize), kUnset,
       "By default the data's classes, or one for each target of a sample."},
      checkpointing_option("each block")};
  return {.declaration =
              {"resnet",
               "ResNet for images of any size and number of channels, with torchvision's parameter names.",
               options},
          .build = build_resnet};
}

}  // namespace ramet::train
