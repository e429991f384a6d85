#include <ramet/models/gpt2.h>
#include <ramet/models/resnet.h>
#include <ramet/nn/activations.h>
#include <ramet/nn/checkpointed.h>
#include <ramet/nn/detail/exactly.h>
#include <ramet/nn/pooling.h>
#include <ramet/train/architectures/llama.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/types/layer_support.h>

#include <algorithm>
#include <cmath>

namespace ramet::train {
namespace {

using namespace value;

Option checkpointing_option(std::string_view unit) {
  return {"activation_checkpointing", boolean(), false,
          "Saves memory: keeps only the input of " + std::string(unit) +
              ", and computes the rest again in backward. The results stay the same."};
}

/// Whether a `Sequential` may fuse it with the layer before. To part them would change the rounding.
bool joins_previous(const nn::Module* layer) {
  return nn::exactly<nn::ReLU>(layer) || nn::exactly<nn::GELU>(layer) || nn::exactly<nn::MaxPool2d>(layer);
}

/// Checkpoints runs of about sqrt(n) of its n layers, which balances the inputs that are kept against the
/// activations of one run. The last run's would be needed again at once.
struct SegmentedSequential : nn::Cloneable<SegmentedSequential, nn::Sequential> {
  Tensor forward(Tensor x) const {
    const auto length = static_cast<size_t>(std::sqrt(size()));
    for (size_t next = 0; next < size();) {
      const nn::Child<nn::Sequential> segment;
      while (next < size() && (segment->size() < length || joins_previous((*this)[next].get())))
        segment->push_back((*this)[next++]);
      x = next < size() ? nn::checkpointed_call(segment, x) : segment(x);
    }
    return x;
  }
};

ModulePtr build_sequential(const Json& model, ModelBuilder& builder) {
  ModulePtr plain = builder.sequence(model["layers"]);
  if (!model["activation_checkpointing"].boolean()) return plain;
  const auto segmented = std::make_shared<SegmentedSequential>();
  for (const nn::Child<nn::Module>& layer : dynamic_cast<nn::Sequential&>(*plain))
    segmented->push_back(layer);
  return segmented;
}

bool starts_with_embedding(const Json& layers) {
  for (const Json& layer : layers.elements()) {
    const std::string& type = layer["type"].string();
    if (type == "sequential" || type == "checkpointed") return starts_with_embedding(layer["layers"]);
    if (type != "flatten" && type != "identity") return type == "embedding";
  }
  return false;
}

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

ModulePtr build_gpt2(const Json& model, ModelBuilder& builder) {
  builder.require_input(model, {"N", "T"});
  const int64_t context = builder.input().size(1);
  const int64_t known_ids = std::max(builder.data().vocab_size, builder.data().classes);
  const models::GPT2Options options{
      .vocab_size = builder.size_or(model, "vocab_size", known_ids),
      .n_positions = builder.size_or(model, "n_positions", context),
      .n_embd = model["n_embd"].integer(),
      .n_layer = model["n_layer"].integer(),
      .n_head = model["n_head"].integer(),
      .n_inner = model.has("n_inner") ? std::optional(model["n_inner"].integer()) : std::nullopt,
      .dropout = model["dropout"].number(),
      .layer_norm_epsilon = model["layer_norm_epsilon"].number(),
      .activation_checkpointing = model["activation_checkpointing"].boolean()};
  if (options.n_positions < context)
    model["n_positions"].reject_as_not("at least the data's context of " + std::to_string(context));
  builder.facts().vocab_size = options.vocab_size;
  const auto net = std::make_shared<models::GPT2>(options);

  const models::GPT2Transformer& body = *net->transformer;
  builder.follow(model, "transformer.wte", *body.wte, builder.input());
  Tensor x = builder.follow(model, "transformer.wpe", *body.wpe, builder.input());
  for (const auto& [name, block] : body.h->named_children())
    x = builder.follow(model, "transformer.h." + name, *block, x);
  builder.follow(model, "lm_head", *net->lm_head, builder.follow(model, "transformer.ln_f", *body.ln_f, x));
  return net;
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
