#include <ramet/train/architectures/built_in.h>
#include <ramet/train/architectures/vision_transformer.h>

#include <algorithm>

namespace ramet::train {
namespace {

using namespace value;

ModulePtr build_vit(const Json& model, ModelBuilder& builder) {
  return build_vision_transformer(model, {.intermediate_size = model["intermediate_size"].integer()},
                                  builder);
}

void read_vit(ConfigReader& file, Json& model) {
  const Json features = file.unread().has("hidden_size") ? file.unread()["hidden_size"] : Json(768);
  const Json heads =
      file.unread().has("num_attention_heads") ? file.unread()["num_attention_heads"] : Json(12);
  read_vision_transformer(file, model);
  file.move_to(model, {"intermediate_size"});
  file.require("head_dim", {features.integer() / std::max<int64_t>(heads.integer(), 1)});
}

/// By default Transformers takes only images of `image_size`, so an export gets the run's resized positions.
void fix_image_size(const Json& model, const Dims& sample, Json& file, NamedTensors& weights) {
  const std::vector<int64_t> size = model["image_size"].integers();
  if (size.front() == sample[1] && size.back() == sample[2]) return;
  const int64_t patch = model["patch_size"].integer();
  for (auto& [name, tensor] : weights) {
    if (!name.ends_with("position_embeddings")) continue;
    tensor = models::resized_positions(tensor.to(promote_types(tensor.dtype(), kFloat32)),
                                       {size.front() / patch, size.back() / patch},
                                       {sample[1] / patch, sample[2] / patch})
                 .to(tensor.dtype());
  }
  file.set("image_size", sample[1] == sample[2] ? Json(sample[1]) : Json::array_of(sample.slice(1)));
}

}  // namespace

Architecture vit_architecture() {
  const Options own{{"image_size", one_or_list(integer(kImageSide), {.min = 1, .max = 2}), kUnset,
                     "The side, or the height and width, that the positions are learnt for; by default the "
                     "data's. For other images they are resized."},
                    {"intermediate_size", integer(kSize), 3072, "The features inside each MLP."}};
  const TransformersForm form{.model_type = "vit",
                              .class_name = "ViTForImageClassification",
                              .read = read_vit,
                              .dropouts = vision_transformer_dropouts(),
                              .body_prefix = "vit.",
                              .head = HeadForm{.last_layer = "classifier",
                                               .spare_tensors = {"*pooler.*", "*embeddings.mask_token"},
                                               .body_lr = 1e-4,
                                               .convert = fix_image_size},
                              .image_processor = "ViTImageProcessor"};
  return {.declaration = {"vit",
                          "The vision transformer, with the tensor names and shapes of Transformers' files.",
                          vision_transformer_options(16, 1e-12) + own},
          .build = build_vit,
          .transformers = form};
}

}  // namespace ramet::train
