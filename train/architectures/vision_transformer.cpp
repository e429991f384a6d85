#include <fmt/format.h>
#include <ramet/train/architectures/vision_transformer.h>

namespace ramet::train {

Options vision_transformer_options(int64_t patch_size, double layer_norm_eps) {
  using namespace value;
  return {head_size_option(),
          channels_option(),
          {"patch_size", integer(kImageSide), patch_size, "The side of the square that becomes a token."},
          {"hidden_size", integer(kSize), 768, "The features of each token."},
          {"num_hidden_layers", integer({.min = 1, .max = 500}), 12, "The number of blocks."},
          {"num_attention_heads", integer(kSize), 12, "They divide `hidden_size`."},
          {"hidden_act", activation_choice(), "gelu", "The activation inside each MLP."},
          {"qkv_bias", boolean(), true, "Biases on queries, keys and values."},
          {"layer_norm_eps", number(kAboveZero), layer_norm_eps, "Added to the variance."},
          training_only(
              {"hidden_dropout_prob", number(kZeroToOne), 0, "On the embeddings and on what a block adds."}),
          training_only({"attention_probs_dropout_prob", number(kZeroToOne), 0, "On the attention weights."}),
          training_only({"initializer_range", number(kAtLeastZero), 0.02,
                         "The standard deviation of the initial weights."}),
          checkpointing_option("each block")};
}

ModulePtr build_vision_transformer(const Json& model, models::ViTOptions options, ModelBuilder& builder) {
  options.num_channels = image_channels(model, builder);
  const Dims sample = builder.input().sizes().slice(2);
  options.patch_size = model["patch_size"].integer();
  if (std::min(sample[0], sample[1]) < options.patch_size)
    model["patch_size"].reject("the data's images of " + sample.str() + " are smaller than this");
  const std::vector<int64_t> size =
      model.has("image_size")
          ? model["image_size"].integers()
          : std::vector{builder.size_or(model, "image_size", std::max(sample[0], sample[1]))};
  options.image_size = {size.front(), size.back()};
  options.num_labels = builder.size_or(model, "num_labels", head_size(builder.data()));
  options.hidden_size = model["hidden_size"].integer();
  options.num_hidden_layers = model["num_hidden_layers"].integer();
  options.num_attention_heads = model["num_attention_heads"].integer();
  options.hidden_act = activation_named(model["hidden_act"]);
  options.qkv_bias = model["qkv_bias"].boolean();
  options.layer_norm_eps = model["layer_norm_eps"].number();
  options.hidden_dropout_prob = model["hidden_dropout_prob"].number();
  options.attention_probs_dropout_prob = model["attention_probs_dropout_prob"].number();
  options.initializer_range = model["initializer_range"].number();
  options.activation_checkpointing = model["activation_checkpointing"].boolean();
  const auto net = std::make_shared<models::ViT>(options);

  Tensor x = builder.input();
  for (const auto& [name, part] : net->named_children()) {
    if (part == net->blocks.get()) {
      for (const auto& [index, block] : part->named_children())
        x = builder.follow(model, fmt::format("{}.{}", name, index), *block, x);
    } else {
      x = builder.follow(model, name, *part, part == net->classifier.get() ? net->pooled(x) : x);
    }
  }
  return net;
}

void read_vision_transformer(ConfigReader& file, Json& model) {
  file.move_to(model, {"patch_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "hidden_act",
                       "qkv_bias", "layer_norm_eps", "initializer_range"});
  model.set("image_size", file.take("image_size", 224));
  model.set("num_channels", file.take("num_channels", 3));
}

std::vector<DropoutOption> vision_transformer_dropouts() {
  return {{"hidden_dropout_prob", {"hidden_dropout_prob"}},
          {"attention_probs_dropout_prob", {"attention_probs_dropout_prob"}}};
}

}  // namespace ramet::train
