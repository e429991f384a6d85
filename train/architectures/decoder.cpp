#include <fmt/format.h>
#include <ramet/train/architectures/decoder.h>
#include <ramet/train/architectures/rope.h>
#include <ramet/train/architectures/token_sizes.h>
#include <ramet/train/config/find_option.h>

#include <algorithm>

namespace ramet::train {
namespace {

using namespace value;

constexpr const char* kFull = "full_attention";
constexpr const char* kSliding = "sliding_attention";

Options llama_options() {
  return {{"hidden_size", integer(kSize), 4096, "The features of each token."},
          {"intermediate_size", integer(kSize), 11008, "The features inside each MLP."},
          {"num_hidden_layers", integer({.min = 1, .max = 500}), 32, "The number of layers."},
          {"num_attention_heads", integer(kSize), 32, "The query heads of a layer."},
          {"num_key_value_heads", integer(kSize), kUnset,
           "Fewer make groups of query heads share keys and values."},
          {"head_dim", integer(kSize), kUnset, "Even; if unset, `hidden_size / num_attention_heads`."},
          training_only({"max_position_embeddings", integer(kSize), kUnset,
                         "The longest sequence; by default the data's context."}),
          {"vocab_size", integer(kSize), kUnset, "The number of ids; by default the data's."},
          {"hidden_act", choice({"silu"}), "silu", "The gate's activation."},
          {"rms_norm_eps", number(kAboveZero), 1e-6, "Added to the mean square."},
          {"rope_theta", number(kAboveZero), 10000.0, "The base of the rotary position embedding."},
          rope_scaling_option(),
          {"attention_bias", boolean(), false, "Gives the projections of attention a bias."},
          {"mlp_bias", boolean(), false, "Gives those of the MLP one."},
          training_only({"attention_dropout", number(kZeroToOne), 0.0, "On the attention weights."}),
          {"tie_word_embeddings", boolean(), false, "The head uses the embedding's weight."},
          training_only({"initializer_range", number(kAboveZero), 0.02,
                         "The standard deviation of the initial weights."}),
          training_only({"pad_token_id", integer(kAtLeastZero), kUnset,
                         "Looking this id up gives the embedding no gradient."}),
          checkpointing_option("each layer")};
}

Options options_of(const DecoderFamily& family) {
  Options options = llama_options();
  std::erase_if(options,
                [&](const Option& option) { return std::ranges::count(family.lacks, option.name) > 0; });
  for (const auto& [name, value] : family.defaults)
    std::ranges::find(options, name, &Option::name)->default_value = value;
  options.insert(options.end() - 1, family.options.begin(), family.options.end());
  return options;
}

models::LayerSet full_attention_layers(const Json& layer_types, const models::LlamaOptions& options) {
  const Json::Array& types = layer_types.elements();
  if (std::ssize(types) != options.num_hidden_layers)
    layer_types.reject(fmt::format("it lists {} layers, and num_hidden_layers is {}", types.size(),
                                   options.num_hidden_layers));
  if (options.sliding_window == 0 && std::ranges::count(types, Json(kSliding)) > 0)
    layer_types.reject(
        R"("sliding_attention" needs a sliding_window, but there is none or it is switched off)");
  return layers_where(options, [&](int64_t layer) { return types[layer] == kFull; });
}

/// All but the two sizes that the data may decide.
models::LlamaOptions configured(const DecoderFamily& family, const Json& model) {
  const auto is_on = [&](const char* key) { return model.has(key) && model[key].boolean(); };
  models::LlamaOptions options{.hidden_size = model["hidden_size"].integer(),
                               .intermediate_size = model["intermediate_size"].integer(),
                               .num_hidden_layers = model["num_hidden_layers"].integer(),
                               .num_attention_heads = model["num_attention_heads"].integer(),
                               .num_key_value_heads = if_stated(model, "num_key_value_heads"),
                               .head_dim = if_stated(model, "head_dim"),
                               .rms_norm_eps = model["rms_norm_eps"].number(),
                               .rope_theta = model["rope_theta"].number(),
                               .rope_scaling = rope_scaling(model),
                               .attention_bias = is_on("attention_bias"),
                               .mlp_bias = is_on("mlp_bias"),
                               .attention_dropout = model["attention_dropout"].number(),
                               .tie_word_embeddings = model["tie_word_embeddings"].boolean(),
                               .initializer_range = model["initializer_range"].number(),
                               .pad_token_id = if_stated(model, "pad_token_id"),
                               .activation_checkpointing = model["activation_checkpointing"].boolean()};
  // A user's variant of Llama may have options of these names, with a meaning of its own.
  const bool has_windows = find_option(family.options, "sliding_window") != nullptr;
  if (has_windows) options.sliding_window = model["sliding_window"].integer();
  if (family.configure) family.configure(model, options);
  if (has_windows && model.has("layer_types"))
    options.full_attention_layers = full_attention_layers(model["layer_types"], options);
  return options;
}

ModulePtr build(const DecoderFamily& family, const Json& model, ModelBuilder& builder) {
  const TokenSizes sizes = token_sizes(model, "max_position_embeddings", builder);
  models::LlamaOptions options = configured(family, model);
  options.vocab_size = sizes.vocab_size;
  options.max_position_embeddings = sizes.positions;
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

/// Transformers saves a list with an entry for each layer even where a rule gives the same. Without such
/// lists, a folder's model equals the one that a config describes by that rule.
void drop_implied_lists(const DecoderFamily& family, Json& model) {
  const auto layers_of = [&](const Json& stated) {
    const models::LlamaOptions options = configured(family, one_of(model_types())->resolve(stated));
    return std::pair(layers_where(options, [&](int64_t layer) { return options.window_of(layer) > 0; }),
                     options.unrotated_layers);
  };
  for (const Option& option : family.options) {
    if (!model.has(option.name) || !model[option.name].is_array()) continue;
    Json without = model;
    without.erase(option.name);
    if (layers_of(without) == layers_of(model)) model = without;
  }
}

void read(const DecoderFamily& family, ConfigReader& file, Json& model) {
  for (const char* key :
       {"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "head_dim",
        "hidden_act", "rms_norm_eps", "attention_bias", "mlp_bias", "tie_word_embeddings"}) {
    if (std::ranges::count(family.lacks, key) == 0) file.move_to(model, {key});
  }
  const FileDefaults& absent = family.file_defaults;
  model.set("max_position_embeddings", file.take("max_position_embeddings", absent.max_position_embeddings));
  model.set("vocab_size", file.take("vocab_size", absent.vocab_size));
  if (const Json heads = take_nullable(file, "num_key_value_heads", absent.num_key_value_heads);
      !heads.is_null())
    model.set("num_key_value_heads", heads);
  // An export keeps this key, which also tells tokenizers how to pad.
  ConfigReader kept = file;
  if (const Json pad = take_nullable(kept, "pad_token_id", absent.pad_token_id);
      !pad.is_null() && pad.integer() >= 0)
    model.set("pad_token_id", pad);
  family.read_rope(file, model);
  if (family.read) family.read(file, model);
  if (!file.is_lenient()) drop_implied_lists(family, model);
}

/// States what Transformers would otherwise take from the family's published model.
void write(const DecoderFamily& family, const Json& model, Json& file) {
  if (!model.has("num_key_value_heads") && !family.file_defaults.num_key_value_heads.is_null())
    file.set("num_key_value_heads", model["num_attention_heads"]);
  if (!model.has("pad_token_id") && !family.file_defaults.pad_token_id.is_null())
    file.set("pad_token_id", nullptr);
  if (family.write) family.write(model, file);
}

}  // namespace

Architecture decoder_architecture(const DecoderFamily& family) {
  const TransformersForm form{.model_type = family.model_type,
                              .class_name = family.class_name,
                              .read = std::bind_front(read, family),
                              .write = std::bind_front(write, family),
                              .context_option = "max_position_embeddings",
                              .dropouts = {{"attention_dropout", {"attention_dropout"}}},
                              .ignored_flags = {"rope_interleaved"},
                              .body_prefix = "model.",
                              .saved_constants = {"*.rotary_emb.inv_freq"},
                              .tied_head = "lm_head.weight"};
  return {.declaration = {family.model_type, family.help, options_of(family)},
          .inputs = data::Meaning::Indices,
          .build = std::bind_front(build, family),
          .transformers = form};
}

Options window_options(std::string_view by_default) {
  return {{"sliding_window", integer({.min = 0, .max = kSize.max}), 0,
           "In a sliding layer, a token sees only this many, itself included. With 0, no layer slides."},
          {"layer_types", list(choice({kFull, kSliding})), kUnset,
           fmt::format("Which layers slide; by default {}.", by_default)}};
}

models::LayerSet layers_where(const models::LlamaOptions& options,
                              const std::function<bool(int64_t layer)>& holds) {
  models::LayerSet layers;
  for (int64_t i = 0; i < options.num_hidden_layers; ++i) layers.set(i, holds(i));
  return layers;
}

Json take_nullable(ConfigReader& file, std::string_view key, const Json& if_absent) {
  return file.take(key, file.unread().has(key) ? Json() : if_absent);
}

void read_switched_window(ConfigReader& file, Json& model, const Json& if_absent) {
  const Json window = take_nullable(file, "sliding_window", if_absent);
  const Json is_used = file.take("use_sliding_window", false);
  if (!file.is_lenient() && is_used.boolean()) model.set("sliding_window", window);
  file.move_to(model, {"layer_types"});
}

void write_switched_window(const Json& model, Json& file) {
  const bool is_used = model["sliding_window"] != 0;
  file.set("use_sliding_window", is_used);
  if (!is_used) file.set("sliding_window", nullptr);
}

}  // namespace ramet::train
