#include <ramet/train/architectures/built_in.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/types/layer_support.h>

namespace ramet::train {
namespace {

using namespace value;

Option checkpointing_option(std::string_view unit) {
  return {"activation_checkpointing", boolean(), false,
          "Saves memory: keeps only the input of " + std::string(unit) +
              ", and computes the rest again in backward. The results stay the same."};
}

ModelRecipe recipe(const Json& model, data::Meaning inputs, ModulePtr (*build)(const Json&, ModelBuilder&)) {
  return {inputs, [=](ModelBuilder& builder) { return blame(model, [&] { return build(model, builder); }); }};
}

void add_built_in_models(ModelRegistry& models) {
  using enum data::Meaning;
  models.add({"sequential",
              "Layers, each of which feeds the next.",
              {{"layers", list(one_of(layer_types()), {.min = 1}), kRequired, "In order."},
               checkpointing_option("each run of about the square root of the number of layers")}},
             [](const Json& model) {
               return recipe(model, starts_with_embedding(model["layers"]) ? Indices : Values,
                             build_sequential);
             });
  models.add({"resnet",
              "ResNet for images of any size and number of channels, with torchvision's parameter names.",
              {{"depth", integer(kAtLeastOne), 18, "18, 34, 50, 101 or 152."},
               {"stem", choice({"imagenet", "cifar"}), "imagenet",
                "`imagenet` starts by shrinking the image to a quarter of its side; `cifar` keeps its size, "
                "and suits "
                "sides below 64."},
               {"num_classes", integer(kSize), kUnset,
                "By default the data's classes, or one for each target of a sample."},
               checkpointing_option("each block")}},
             [](const Json& model) { return recipe(model, Values, build_resnet); });
  models.add(
      {"gpt2",
       "GPT-2 with tied embeddings, with the parameter names and shapes of Transformers.",
       {{"n_layer", integer({.min = 1, .max = 500}), 12, "The number of blocks."},
        {"n_head", integer(kSize), 12, "The attention heads of a block; they divide `n_embd`."},
        {"n_embd", integer(kSize), 768, "The features of each token."},
        {"n_inner", integer(kSize), kUnset, "The features inside each MLP; by default 4 times `n_embd`."},
        {"n_positions", integer(kSize), kUnset, "The longest sequence; by default the data's context."},
        {"vocab_size", integer(kSize), kUnset, "The number of ids; by default the data's."},
        {"dropout", number(kZeroToOne), 0, "On embeddings, attention weights and both branches of a block."},
        {"layer_norm_epsilon", number(kAboveZero), 1e-5, "Added to the variance."},
        checkpointing_option("each block")}},
      [](const Json& model) { return recipe(model, Indices, build_gpt2); });
  models.add({"llama", "Llama, with the option names, parameter names and shapes of Transformers.",
              llama_options() + Options{checkpointing_option("each layer")}},
             [](const Json& model) { return recipe(model, Indices, build_llama); });
  models.add(
      {"pretrained",
       "Stands for the `gpt2` or `llama` model in a Hugging Face folder, and makes that folder the default "
       "of `init.weights` and `data.tokenizer`.",
       {{"path", input_path(), kRequired, "The folder."},
        {"dropout", number(kZeroToOne), kUnset, "Replaces the folder's dropout rates."},
        checkpointing_option("each block")}},
      [](const Json& model) { return model_types().make(hugging_face::read_architecture(model)); });
}

}  // namespace

ModelRegistry& model_types() {
  static ModelRegistry registry("model", add_built_in_models);
  return registry;
}

}  // namespace ramet::train
