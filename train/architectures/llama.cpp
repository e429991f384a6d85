#include <ramet/models/llama.h>
#include <ramet/train/architectures/built_in.h>
#include <ramet/train/types/layer_support.h>

#include <algorithm>

namespace ramet::train {
namespace {

using namespace value;

Options rope_scaling_options() {
  return {
      {"rope_type", choice({"linear", "llama3"}), kRequired,
       "`linear` slows every rotation, and `llama3` only the slow ones."},
      {"factor", number(kAtLeastOne), kRequired, "How much slower."},
      {"low_freq_factor", number(kAboveZero), kUnset,
       "For `llama3`: rotations with fewer turns than this in the original context are slowed fully."},
      {"high_freq_factor", number(kAboveZero), kUnset, "For `llama3`: those with more turns stay."},
      {"original_max_position_embeddings", integer(kSize), kUnset, "For `llama3`: the original context."}};
}

models::RopeScaling rope_scaling(const Json* stated) {
  if (stated == nullptr) return {};
  const Json& scaling = *stated;
  if (scaling["rope_type"] == "linear") return {models::RopeType::Linear, scaling["factor"].number()};
  return {models::RopeType::Llama3, scaling["factor"].number(), scaling["low_freq_factor"].number(),
          scaling["high_freq_factor"].number(), scaling["original_max_position_embeddings"].integer()};
}

std::optional<int64_t> if_stated(const Json& model, const char* key) {
  return model.has(key) ? std::optional(model[key].integer()) : std::nullopt;
}

}  // namespace

Options llama_options() {
  return {
      {"hidden_size", integer(kSize), 4096, "The features of each token."},
      {"intermediate_size", integer(kSize), 11008, "The features inside each SwiGLU."},
      {"num_hidden_layers", integer({.min = 1, .max = 500}), 32, "The number of layers."},
      {"num_attention_heads", integer(kSize), 32, "The query heads of a layer."},
      {"num_key_value_heads", integer(kSize), kUnset,
       "Fewer make groups of query heads share keys and values."},
      {"head_dim", integer(kSize), kUnset, "Even; by default `hidden_size / num_attention_heads`."},
      {"max_position_embeddings", integer(kSize), kUnset,
       "The longest sequence; by default the data's context."},
      {"vocab_size", integer(kSize), kUnset, "The number of ids; by default the data's."},
      {"hidden_act", choice({"silu"}), "silu", "The gate's activation."},
      {"rms_norm_eps", number(kAboveZero), 1e-6, "Added to the mean square."},
      {"rope_theta", number(kAboveZero), 10000.0, "The base of the rotary position embedding."},
      {"rope_scaling", object(rope_scaling_options()), kUnset, "Slows the rotations, for a longer context."},
      {"attention_bias", boolean(), false, "Gives the projections of attention a bias."},
      {"mlp_bias", boolean(), false, "Gives those of the SwiGLU one."},
      {"attention_dropout", number(kZeroToOne), 0.0, "On the attention weights."},
      {"tie_word_embeddings", boolean(), false, "The head uses the embedding's weight."},
      {"initializer_range", number(kAboveZero), 0.02, "The standard deviation of the initial weights."},
      {"pad_token_id", integer(kAtLeastZero), kUnset, "Looking this id up gives the embedding no gradient."}};
}

ModulePtr build_llama(const Json& model, ModelBuilder& builder) {
  builder.require_input(model, {"N", "T"});
  const int64_t context = builder.input().size(1);
  const int64_t known_ids = std::max(builder.data().vocab_size, builder.data().classes);
  const models::LlamaOptions options{
      .vocab_size = builder.size_or(model, "vocab_size", known_ids),
      .max_position_embeddings = builder.size_or(model, "max_position_embeddings", context),
      .hidden_size = model["hidden_size"].integer(),
      .intermediate_size = model["intermediate_size"].integer(),
      .num_hidden_layers = model["num_hidden_layers"].integer(),
      .num_attention_heads = model["num_attention_heads"].integer(),
      .num_key_value_heads = if_stated(model, "num_key_value_heads"),
      .head_dim = if_stated(model, "head_dim"),
      .rms_norm_eps = model["rms_norm_eps"].number(),
      .rope_theta = model["rope_theta"].number(),
      .rope_scaling = rope_scaling(model.find("rope_scaling")),
      .attention_bias = model["attention_bias"].boolean(),
      .mlp_bias = model["mlp_bias"].boolean(),
      .attention_dropout = model["attention_dropout"].number(),
      .tie_word_embeddings = model["tie_word_embeddings"].boolean(),
      .initializer_range = model["initializer_range"].number(),
      .pad_token_id = if_stated(model, "pad_token_id"),
      .activation_checkpointing = model["activation_checkpointing"].boolean()};
  if (options.max_position_embeddings < context)
    model["max_position_embeddings"].reject_as_not("at least the data's context of " +
                                                   std::to_string(context));
  builder.facts().vocab_size = options.vocab_size;
  const auto net = std::make_shared<models::Llama>(options);

  const models::LlamaTransformer& body = *net->model;
  const Tensor x = builder.follow(model, "model.embed_tokens", *body.embed_tokens, builder.input());
  for (const auto& [name, layer] : body.layers->named_children()) {
    builder.facts().layers.push_back(
        {"model.layers." + name, layer->name(), x.sizes(), count_elements(layer->parameters())});
  }
  builder.follow(model, "lm_head", *net->lm_head, builder.follow(model, "model.norm", *body.norm, x));
  return net;
}

}  // namespace ramet::train
