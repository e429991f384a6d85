#include <fmt/format.h>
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

Options llama_options() {
  return {
      {"hidden_size", integer(kSize), 4096, "The features of each token."},
      {"intermediate_size", integer(kSize), 11008, "The features inside each SwiGLU."},
      {"num_hidden_layers", integer({.min = 1, .max = 500}), 32, "The number of layers."},
      {"num_attention_heads", integer(kSize), 32, "The query heads of a layer."},
      {"num_key_value_heads", integer(kSize), kUnset,
       "Fewer make groups of query heads share keys and values."},
      {"head_dim", integer(kSize), kUnset, "Even; by default `hidden_size / num_attention_heads`."},
      training_only({"max_position_embeddings", integer(kSize), kUnset,
                     "The longest sequence; by default the data's context."}),
      {"vocab_size", integer(kSize), kUnset, "The number of ids; by default the data's."},
      {"hidden_act", choice({"silu"}), "silu", "The gate's activation."},
      {"rms_norm_eps", number(kAboveZero), 1e-6, "Added to the mean square."},
      {"rope_theta", number(kAboveZero), 10000.0, "The base of the rotary position embedding."},
      {"rope_scaling", object(rope_scaling_options()), kUnset, "Slows the rotations, for a longer context."},
      {"attention_bias", boolean(), false, "Gives the projections of attention a bias."},
      {"mlp_bias", boolean(), false, "Gives those of the SwiGLU one."},
      training_only({"attention_dropout", number(kZeroToOne), 0.0, "On the attention weights."}),
      {"tie_word_embeddings", boolean(), false, "The head uses the embedding's weight."},
      training_only(
          {"initializer_range", number(kAboveZero), 0.02, "The standard deviation of the initial weights."}),
      training_only({"pad_token_id", integer(kAtLeastZero), kUnset,
                     "Looking this id up gives the embedding no gradient."}),
      checkpointing_option("each layer")};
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

/// Transformers 5 puts in "rope_parameters" what earlier versions have in "rope_theta" and "rope_scaling".
void read_rope(ConfigReader& file, Json& model) {
  const Json none = Json::Object();
  const Json older = file.take("rope_scaling", none);
  const Json newer = file.take("rope_parameters", none);
  const Json& parameters = older == none ? newer : older;
  const Json original_context = file.take("original_max_position_embeddings");
  file.move_to(model, {"rope_theta"});
  file.require("partial_rotary_factor", {1});
  if (file.is_lenient()) return;

  ConfigReader rope(parameters);
  rope.move_to(model, {"rope_theta"});
  rope.require("partial_rotary_factor", {1});
  const Json type = rope.take("rope_type", rope.take("type"));
  if (type.is_null() || type == "default") return;
  if (type != "linear" && type != "llama3")
    type.reject(fmt::format(R"({} is not supported; Ramet implements "linear" and "llama3")", type.dump()));
  Json scaling = parameters.replaced_by(Json::Object{{"rope_type", type}});
  if (type == "llama3") scaling.set("original_max_position_embeddings", model["max_position_embeddings"]);
  rope.move_to(scaling,
               {"factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"});
  if (type == "llama3" && !original_context.is_null())
    scaling.set("original_max_position_embeddings", original_context);
  model.set("rope_scaling", scaling);
}

void read_llama(ConfigReader& file, Json& model) {
  file.move_to(model, {"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads",
                       "num_key_value_heads", "head_dim", "hidden_act", "rms_norm_eps", "attention_bias",
                       "mlp_bias", "tie_word_embeddings"});
  model.set("max_position_embeddings", file.take("max_position_embeddings", 2048));
  model.set("vocab_size", file.take("vocab_size", 32000));
  read_rope(file, model);
  if (const Json* pad = file.unread().find("pad_token_id");
      pad != nullptr && !pad->is_null() && pad->integer() >= 0)
    model.set("pad_token_id", *pad);
}

}  // namespace

Architecture llama_architecture() {
  const TransformersForm form{.model_type = "llama",
                              .class_name = "LlamaForCausalLM",
                              .read = read_llama,
                              .context_option = "max_position_embeddings",
                              .dropouts = {{"attention_dropout", {"attention_dropout"}}},
                              .ignored_flags = {"rope_interleaved"},
                              .body_prefix = "model.",
                              .saved_constants = {"*.rotary_emb.inv_freq"},
                              .tied_head = "lm_head.weight"};
  return {
      .declaration = {"llama", "Llama, with the option names, parameter names and shapes of Transformers.",
                      llama_options()},
      .inputs = data::Meaning::Indices,
      .build = build_llama,
      .transformers = form};
}

}  // namespace ramet::train
