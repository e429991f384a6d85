#include <ramet/models/hf_resnet.h>
#include <ramet/train/architectures/built_in.h>
#include <ramet/train/architectures/classifier.h>

namespace ramet::train {
namespace {

using namespace value;

Options hf_resnet_options() {
  const models::HfResNetOptions usual;
  constexpr ListLength kStages{.min = 1, .max = 16};
  return {
      head_size_option(),
      channels_option(),
      {"embedding_size", integer(kSize), usual.embedding_size, "The channels of the first convolution."},
      {"hidden_sizes", list(integer(kSize), kStages), Json::array_of(usual.hidden_sizes),
       "The channels that each stage gives."},
      {"depths", list(integer({.min = 1, .max = 500}), kStages), Json::array_of(usual.depths),
       "The blocks of each stage."},
      {"layer_type", choice({"basic", "bottleneck"}), "bottleneck",
       "A block has two 3x3 convolutions, or one between two 1x1."},
      {"downsample_in_first_stage", boolean(), false, "The first stage halves the image, as the others do."},
      {"downsample_in_bottleneck", boolean(), false,
       "A bottleneck has its stride in the first convolution, not the second."},
      checkpointing_option("each block")};
}

ModulePtr build_hf_resnet(const Json& model, ModelBuilder& builder) {
  const auto net = std::make_shared<models::HfResNet>(
      models::HfResNetOptions{.num_labels = builder.size_or(model, "num_labels", head_size(builder.data())),
                              .num_channels = image_channels(model, builder),
                              .embedding_size = model["embedding_size"].integer(),
                              .hidden_sizes = model["hidden_sizes"].integers(),
                              .depths = model["depths"].integers(),
                              .bottleneck = model["layer_type"] == "bottleneck",
                              .downsample_in_first_stage = model["downsample_in_first_stage"].boolean(),
                              .downsample_in_bottleneck = model["downsample_in_bottleneck"].boolean(),
                              .activation_checkpointing = model["activation_checkpointing"].boolean()});
  follow_convolutions(model, *net, *net->classifier, builder);
  return net;
}

void read_hf_resnet(ConfigReader& file, Json& model) {
  file.move_to(model, {"embedding_size", "hidden_sizes", "depths", "layer_type", "downsample_in_first_stage",
                       "downsample_in_bottleneck"});
  model.set("num_channels", file.take("num_channels", 3));
  file.require("hidden_act", {"relu"});
  take_backbone_keys(file);
}

}  // namespace

Architecture hf_resnet_architecture() {
  const TransformersForm form{.model_type = "resnet",
                              .class_name = "ResNetForImageClassification",
                              .read = read_hf_resnet,
                              .body_prefix = "resnet.",
                              .head = HeadForm{.last_layer = "classifier.1", .body_lr = 1e-3},
                              .image_processor = "ConvNextImageProcessor"};
  return {.declaration = {"hf_resnet",
                          "ResNet with stages of any size, and the tensor names of Transformers. By default "
                          "it is ResNet-50.",
                          hf_resnet_options()},
          .build = build_hf_resnet,
          .transformers = form};
}

}  // namespace ramet::train
