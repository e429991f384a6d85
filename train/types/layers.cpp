#include <ramet/core/check.h>
#include <ramet/nn/nn.h>
#include <ramet/train/types/layer_support.h>

namespace ramet::train {
namespace {

using namespace value;
using std::make_shared;

Option inplace() { return {"inplace", boolean(), kUnset, "PyTorch's; it has no effect here."}; }

ModulePtr make_linear(const Json& layer, ModelBuilder& builder) {
  builder.facts().features_last = true;
  return make_shared<nn::Linear>(builder.input_size(layer, "in_features", -1),
                                 layer["out_features"].integer(),
                                 nn::LinearOptions{.bias = layer["bias"].boolean()});
}

ModulePtr make_embedding(const Json& layer, ModelBuilder& builder) {
  RAMET_CHECK(!builder.input().is_floating_point(), "it takes ids, so it must be the first layer");
  const int64_t rows =
      layer.has("num_embeddings") ? layer["num_embeddings"].integer() : builder.data().vocab_size;
  builder.facts().vocab_size = rows;
  EmbeddingOptions options{.sparse = layer["sparse"].boolean()};
  if (layer.has("padding_idx")) options.padding_idx = layer["padding_idx"].integer();
  return make_shared<nn::Embedding>(rows, layer["embedding_dim"].integer(), options);
}

ModulePtr make_attention(const Json& layer, ModelBuilder& builder) {
  builder.require_input(layer, {"N", "T", "E"});
  builder.facts().features_last = true;
  if (!layer["batch_first"].boolean())
    layer["batch_first"].reject("in a config the batch always comes first");
  if (!layer["is_causal"].boolean()) builder.facts().sees_later_steps = layer.origin();
  return make_shared<nn::MultiheadAttention>(
      builder.input_size(layer, "embed_dim", -1), layer["num_heads"].integer(),
      nn::MultiheadAttentionOptions{.dropout = layer["dropout"].number(),
                                    .bias = layer["bias"].boolean(),
                                    .batch_first = true,
                                    .is_causal = layer["is_causal"].boolean()});
}

void add_attention(LayerRegistry& layers) {
  layers.add({"multihead_attention",
              "Self-attention over `[N, T, E]`.",
              {inferred_option("embed_dim"),
               {"num_heads", integer(kSize), kRequired, "They divide `embed_dim`."},
               {"is_causal", boolean(), false, "Hides later positions, as predicting the next token needs."},
               training_only({"dropout", number(kZeroToOne), 0, "On the attention weights."}),
               bias_option(),
               {"batch_first", boolean(), true, "PyTorch's; it can only be true here."}}},
             make_attention);
}

template <class Module>
ModulePtr make_plain(const Json& /*layer*/, ModelBuilder& /*builder*/) {
  return make_shared<Module>();
}

void add_activations(LayerRegistry& layers) {
  layers.add({"relu", "`max(x, 0)`.", {inplace()}}, make_plain<nn::ReLU>);
  layers.add({"leaky_relu",
              "`x` where it is positive, else `negative_slope * x`.",
              {{"negative_slope", number(), 0.01, "The slope below 0."}, inplace()}},
             [](const Json& layer, ModelBuilder&) {
               return make_shared<nn::LeakyReLU>(layer["negative_slope"].number());
             });
  layers.add(
      {"prelu",
       "A `leaky_relu` that learns its slope.",
       {{"num_parameters", integer(kSize), 1, "1, or the size of dimension 1 for a slope in each channel."},
        {"init", number(), 0.25, "The slope at the start."}}},
      [](const Json& layer, ModelBuilder&) {
        return make_shared<nn::PReLU>(layer["num_parameters"].integer(), layer["init"].number());
      });
  layers.add({"elu",
              "`x` where it is positive, else `alpha * (exp(x) - 1)`.",
              {{"alpha", number(), 1, "Far below 0, the result nears `-alpha`."}, inplace()}},
             [](const Json& layer, ModelBuilder&) { return make_shared<nn::ELU>(layer["alpha"].number()); });
  layers.add({"gelu",
              "`x` times the normal distribution function of `x`.",
              {{"approximate", choice({"none", "tanh"}), "none", "`tanh` is GPT-2's form."}}},
             [](const Json& layer, ModelBuilder&) {
               const bool exact = layer["approximate"].string() == "none";
               return make_shared<nn::GELU>(exact ? GeluApproximation::None : GeluApproximation::Tanh);
             });
  layers.add({"silu", "`x * sigmoid(x)`.", {inplace()}}, make_plain<nn::SiLU>);
  layers.add({"tanh", "The hyperbolic tangent."}, make_plain<nn::Tanh>);
  layers.add({"sigmoid", "`1 / (1 + exp(-x))`."}, make_plain<nn::Sigmoid>);
  layers.add({"identity",
              "Passes its input on, and keeps the numbers of the layers after it.",
              {},
              {},
              LayerTraits{.passes_input_on = true}},
             make_plain<nn::Identity>);
}

ModulePtr make_residual(const Json& layer, ModelBuilder& builder) {
  ModulePtr main_path = builder.sequence(layer["layers"], "layers");
  const Json* shortcut = layer.find("shortcut");
  return make_shared<nn::Residual>(
      main_path, shortcut ? builder.sequence(shortcut->as_list(), "shortcut") : ModulePtr());
}

void add_containers(LayerRegistry& layers) {
  const Option inner{"layers", list(one_of(layers), {.min = 1}), kRequired, "Applied in order."};
  const LayerTraits group{.inner_layers = inner.name};
  layers.add({"sequential", "A group of layers.", {inner}, {}, group},
             [](const Json& layer, ModelBuilder& builder) { return builder.sequence(layer["layers"]); });
  layers.add(
      {"checkpointed",
       "A `sequential` that saves memory: it keeps only its input, and computes the rest again in backward.",
       {inner},
       {},
       group},
      [](const Json& layer, ModelBuilder& builder) {
        return make_shared<nn::Checkpointed>(builder.sequence(layer["layers"]));
      });
  layers.add({"residual",
              "`layers(x) + shortcut(x)`. Its tensors are named like `3.layers.0.weight` and "
              "`3.shortcut.0.weight`.",
              {inner, {"shortcut", one_or_list(one_of(layers)), kUnset, "By default `x` itself."}}},
             make_residual);
}

void add_built_in_layers(LayerRegistry& layers) {
  layers.add({"linear",
              "`x @ weight.T + bias`, over the last dimension.",
              {inferred_option("in_features"),
               {"out_features", integer(kSize), kRequired, "The output's size."},
               bias_option()}},
             make_linear);
  add_convolution_layers(layers);
  layers.add({"embedding",
              "Looks up a vector for each id. As the first layer, it makes the inputs count as ids.",
              {{"num_embeddings", integer(kSize), kUnset, "By default one more than the data's largest id."},
               {"embedding_dim", integer(kSize), kRequired, "The size of each vector."},
               training_only({"padding_idx", integer(), kUnset,
                              "An id whose vector starts as zeros and does not train."}),
               training_only(
                   {"sparse", boolean(), false, "A step then updates only the rows that were looked up."})},
              {},
              LayerTraits{.takes_ids = true}},
             make_embedding);
  add_attention(layers);
  add_transformer_layers(layers);
  add_norm_layers(layers);
  add_recurrent_layers(layers);
  add_resizing_layers(layers);
  add_activations(layers);
  layers.add({"dropout",
              "While training, zeroes elements at random and scales up the rest.",
              {training_only({"p", number(kZeroToOne), 0.5, "The chance of a zero."}), inplace()}},
             [](const Json& layer, ModelBuilder&) { return make_shared<nn::Dropout>(layer["p"].number()); });
  layers.add({"flatten",
              "Merges dimensions into one.",
              {{"start_dim", integer(), 1, "The first of them."}, {"end_dim", integer(), -1, "The last."}},
              {},
              LayerTraits{.passes_input_on = true}},
             [](const Json& layer, ModelBuilder&) {
               return make_shared<nn::Flatten>(layer["start_dim"].integer(), layer["end_dim"].integer());
             });
  add_shape_layers(layers);
  add_containers(layers);
}

}  // namespace

LayerRegistry& layer_types() {
  static LayerRegistry registry("layer", add_built_in_layers);
  return registry;
}

}  // namespace ramet::train
