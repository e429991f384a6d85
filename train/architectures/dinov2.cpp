#include <ramet/train/architectures/built_in.h>
#include <ramet/train/architectures/vision_transformer.h>

namespace ramet::train {
namespace {

using namespace value;

ModulePtr build_dinov2(const Json& model, ModelBuilder& builder) {
  const bool is_gated = model["use_swiglu_ffn"].boolean();
  const int64_t inner = model["hidden_size"].integer() * model["mlp_ratio"].integer();
  // Two thirds of the width, rounded up to a multiple of 8, give SwiGLU as many weights as a plain MLP.
  return build_vision_transformer(model,
                                  {.variant = models::ViTVariant::Dinov2,
                                   .intermediate_size = is_gated ? (inner * 2 / 3 + 7) / 8 * 8 : inner,
                                   .layerscale_value = model["layerscale_value"].number(),
                                   .drop_path_rate = model["drop_path_rate"].number(),
                                   .use_swiglu_ffn = is_gated,
                                   .use_mask_token = model["use_mask_token"].boolean()},
                                  builder);
}

void read_dinov2(ConfigReader& file, Json& model) {
  read_vision_transformer(file, model);
  file.move_to(model,
               {"mlp_ratio", "layerscale_value", "drop_path_rate", "use_swiglu_ffn", "use_mask_token"});
  take_backbone_keys(file);
}

}  // namespace

Architecture dinov2_architecture() {
  const Options own{
      {"image_size", integer(kImageSide), kUnset,
       "The side that the positions are learnt for; by default the data's. For other images they are "
       "resized."},
      {"mlp_ratio", integer({.min = 1, .max = 1024}), 4, "The features inside each MLP, over `hidden_size`."},
      {"use_swiglu_ffn", boolean(), false, "Gates each MLP with SiLU, in place of `hidden_act`."},
      training_only({"layerscale_value", number(), 1.0, "What the learned scale of each branch starts as."}),
      training_only({"drop_path_rate", number(kZeroToOne), 0, "The chance that a sample skips a branch."}),
      {"use_mask_token", boolean(), true,
       "Holds the token of pretraining, which the outputs do not depend on."}};
  const TransformersForm form{
      .model_type = "dinov2",
      .class_name = "Dinov2ForImageClassification",
      .read = read_dinov2,
      // Transformers refuses an integer here.
      .write = [](const Json& model,
                  Json& file) { file.set("layerscale_value", model["layerscale_value"].number()); },
      .dropouts = vision_transformer_dropouts(),
      .body_prefix = "dinov2.",
      .head = HeadForm{.last_layer = "classifier", .body_lr = 2e-5},
      .image_processor = "BitImageProcessor"};
  return {.declaration = {"dinov2",
                          "DINOv2, with the tensor names and shapes of Transformers' files. Its head reads "
                          "the class token and the mean patch.",
                          vision_transformer_options(14, 1e-6) + own},
          .build = build_dinov2,
          .transformers = form};
}

}  // namespace ramet::train
