#include <fmt/format.h>
#include <ramet/models/resnet.h>
#include <ramet/train/architectures/built_in.h>
#include <ramet/train/architectures/classifier.h>

#include <algorithm>

namespace ramet::train {
namespace {

using namespace value;

ModulePtr build_resnet(const Json& model, ModelBuilder& builder) {
  builder.require_input(model, {"N", "C", "H", "W"});
  const auto net = std::make_shared<models::ResNet>(models::ResNetOptions{
      .depth = model["depth"].integer(),
      .stem = model["stem"].string() == "cifar" ? models::ResNetStem::Cifar : models::ResNetStem::ImageNet,
      .in_channels = builder.input().size(1),
      .num_classes = builder.size_or(model, "num_classes", head_size(builder.data())),
      .activation_checkpointing = model["activation_checkpointing"].boolean()});
  follow_convolutions(model, *net, *net->fc, builder);
  return net;
}

/// "layer2.0.bn1.weight" becomes "resnet.encoder.stages.1.layers.0.layer.0.normalization.weight".
std::string name_in_transformers(std::string_view name) {
  const auto next = [&name] {
    const std::string_view part = name.substr(0, name.find('.'));
    name.remove_prefix(part.size() + 1);
    return part;
  };
  const auto kind = [](bool is_convolution) { return is_convolution ? "convolution" : "normalization"; };
  const std::string_view first = next();
  if (first == "fc") return fmt::format("classifier.1.{}", name);
  if (!first.starts_with("layer"))
    return fmt::format("resnet.embedder.embedder.{}.{}", kind(first == "conv1"), name);
  const std::string block = fmt::format("resnet.encoder.stages.{}.layers.{}", first.back() - '1', next());
  const std::string_view part = next();
  if (part != "downsample")
    return fmt::format("{}.layer.{}.{}.{}", block, part.back() - '1', kind(part.starts_with("conv")), name);
  const bool is_convolution = next() == "0";
  return fmt::format("{}.shortcut.{}.{}", block, kind(is_convolution), name);
}

/// Transformers has the same network under other names. The tensors show its stages.
void convert_resnet(const Json& model, const Dims& sample, Json& file, NamedTensors& weights) {
  if (model["stem"] == "cifar") model["stem"].reject("Transformers' ResNet has only the stem `imagenet`");
  std::vector<int64_t> depths(4);
  std::vector<int64_t> widths(4);
  bool has_bottlenecks = false;
  for (auto& [name, tensor] : weights) {
    if (name.starts_with("layer") && tensor.dim() == 4) {
      const auto stage = static_cast<size_t>(name.at(name.find('.') - 1) - '1');
      depths.at(stage) += name.ends_with(".conv1.weight") ? 1 : 0;
      widths[stage] = std::max(widths[stage], tensor.size(0));
      has_bottlenecks |= name.ends_with(".conv3.weight");
    }
    name = name_in_transformers(name);
  }
  file.set("num_channels", sample[0]);
  file.set("depths", Json::array_of(depths));
  file.set("hidden_sizes", Json::array_of(widths));
  file.set("layer_type", has_bottlenecks ? "bottleneck" : "basic");
  for (const char* key : {"depth", "stem"}) file.erase(key);
}

TransformersForm resnet_form() {
  TransformersForm form{
      .model_type = "resnet",
      .class_name = "ResNetForImageClassification",
      .read = [](ConfigReader& file,
                 Json& /*model*/) { file.refuse(file.unread(), "this is a folder for the type hf_resnet"); },
      .head =
          HeadForm{
              .last_layer = "fc", .size_option = "num_classes", .body_lr = 1e-3, .convert = convert_resnet},
      .image_processor = "ConvNextImageProcessor"};
  for (const int depth : {18, 34, 50, 101, 152})
    form.timm_models.push_back({fmt::format("resnet{}", depth), Json::Object{{"depth", depth}}});
  return form;
}

}  // namespace

Architecture resnet_architecture() {
  const Options options{
      {"depth", integer(kAtLeastOne), 18, "18, 34, 50, 101 or 152."},
      {"stem", choice({"imagenet", "cifar"}), "imagenet",
       "`imagenet` starts by shrinking the image to a quarter of its side; `cifar` keeps its size, "
       "and suits sides below 64."},
      head_size_option("num_classes"),
      checkpointing_option("each block")};
  return {.declaration =
              {"resnet",
               "ResNet for images of any size and number of channels, with torchvision's parameter names.",
               options},
          .build = build_resnet,
          .transformers = resnet_form()};
}

}  // namespace ramet::train
