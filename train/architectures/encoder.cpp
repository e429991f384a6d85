#include <fmt/format.h>
#include <ramet/train/architectures/encoder.h>
#include <ramet/train/hugging_face/sentence_model.h>
#include <ramet/train/types/text_fields.h>

#include <algorithm>

namespace ramet::train {
namespace {

using namespace value;
using hugging_face::pooling_modes;

constexpr const char* kContext = "max_position_embeddings";

/// The options that config.json has under their own names.
Options stated_options(const EncoderFamily& family) {
  const EncoderKeys& keys = family.keys;
  Options options =
      Options{{kContext, integer(kSize), 512, "The positions that it has."},
              {keys.hidden_size, integer(kSize), 768, "The features of each token."},
              {keys.intermediate_size, integer(kSize), 3072, "The features inside each MLP."},
              {keys.num_hidden_layers, integer({.min = 1, .max = 500}), 12, "The number of layers."},
              {keys.num_attention_heads, integer(kSize), 12, "They divide the features."},
              {keys.activation, activation_choice(), "gelu", "The activation inside each MLP."},
              training_only({keys.attention_dropout, number(kZeroToOne), 0.1, "On the attention weights."}),
              training_only({keys.classifier_dropout, number(kZeroToOne), 0.1, "In the head."}),
              training_only({"initializer_range", number(kAtLeastZero), 0.02,
                             "The standard deviation of the initial weights."})} +
      family.options;
  for (const auto& [key, value] : family.defaults) {
    const auto option = std::ranges::find(options, key, &Option::name);
    if (option != options.end()) option->default_value = value;
  }
  return options;
}

bool is_dropout(const Option& option) {
  return option.name.ends_with("dropout") || option.name.ends_with("dropout_prob");
}

Options all_options(const EncoderFamily& family) {
  const auto pad = std::ranges::find(family.defaults, "pad_token_id", &Json::Member::key);
  // A folder's config.json does not have the second and third, so they make no other model of its weights.
  return Options{{"num_labels", integer({.min = 0, .max = kSize.max}), kUnset,
                  "By default the data's classes, or one for each target of a sample. Data without targets "
                  "makes it 0: then there is no head, and the model gives embeddings."},
                 training_only({"pooling", hugging_face::pooling_type(), kUnset,
                                "How the tokens become an embedding; by default `mean`. The results of "
                                "several modes are joined."}),
                 training_only({"normalize", boolean(), kUnset, "Scales each embedding to the length 1."}),
                 {"vocab_size", integer(kSize), kUnset, "By default that of the data's tokenizer."},
                 {"pad_token_id", integer(kAtLeastZero), pad == family.defaults.end() ? Json() : pad->value,
                  "The token whose embedding does not train."}} +
         stated_options(family) + Options{checkpointing_option("each layer")};
}

int64_t labels_for(const data::DatasetInfo& data) {
  const bool has_targets = std::ranges::count(data.fields, data::Field::Role::Target, &data::Field::role) > 0;
  return has_targets ? head_size(data) : 0;
}

void choose_pooling(const Json& model, models::EncoderOptions& options) {
  if (options.num_labels > 0) {
    for (const char* key : {"pooling", "normalize"}) {
      if (model.has(key)) model[key].reject("this is for embeddings, and the model has a head");
    }
    return;
  }
  options.normalize = model.has("normalize") && model["normalize"].boolean();
  options.pooling.clear();
  for (const std::string& mode : hugging_face::pooling_of(model)) {
    options.pooling.push_back(
        static_cast<models::Pooling>(std::ranges::find(pooling_modes(), mode) - pooling_modes().begin()));
  }
}

models::EncoderOptions shared_options(const Json& model, const EncoderKeys& keys, ModelBuilder& builder) {
  models::EncoderOptions options{
      .num_labels = builder.size_or(model, "num_labels", labels_for(builder.data())),
      .vocab_size = builder.size_or(model, "vocab_size", builder.data().vocab_size),
      .max_position_embeddings = model[kContext].integer(),
      .pad_token_id = if_stated(model, "pad_token_id"),
      .hidden_size = model[keys.hidden_size].integer(),
      .intermediate_size = model[keys.intermediate_size].integer(),
      .num_hidden_layers = model[keys.num_hidden_layers].integer(),
      .num_attention_heads = model[keys.num_attention_heads].integer(),
      .hidden_act = activation_named(model[keys.activation]),
      .attention_dropout = model[keys.attention_dropout].number(),
      .classifier_dropout = model[keys.classifier_dropout].number(),
      .initializer_range = model["initializer_range"].number(),
      .activation_checkpointing = model["activation_checkpointing"].boolean()};
  choose_pooling(model, options);
  return options;
}

/// Lists the parts. They do not take one tensor each, so `ModelBuilder::follow` cannot.
void summarize(nn::Module& net, const Dims& tokens, const std::string& body_prefix, ModelFacts& facts) {
  for (const auto& [name, part] : net.named_children()) {
    const bool is_head = !name.starts_with(body_prefix) || name.find("pooler") != std::string::npos;
    const auto* linear = dynamic_cast<const nn::Linear*>(part);
    const Dims shape =
        is_head ? Dims{tokens[0], linear != nullptr ? linear->out_features() : tokens.back()} : tokens;
    if (!name.ends_with(".layer") && !name.ends_with(".layers")) {
      facts.layers.push_back({name, part->name(), shape, count_elements(part->parameters())});
      continue;
    }
    for (const auto& [index, layer] : part->named_children())
      facts.layers.push_back(
          {fmt::format("{}.{}", name, index), layer->name(), shape, count_elements(layer->parameters())});
  }
}

ModulePtr build_encoder(const EncoderFamily& family, const Json& model, ModelBuilder& builder) {
  const std::vector<data::Field> fields = text_fields(builder.data());
  if (fields.empty())
    model["type"].reject(family.model_type + " takes texts, which the data type text_table gives");
  Dims sizes = builder.input(kInputIds).sizes();
  const models::EncoderOptions options = shared_options(model, family.keys, builder);
  const std::shared_ptr<models::TextEncoder> net = family.make(model, options);
  if (sizes.back() > net->max_length()) {
    model[kContext].reject(fmt::format("the model takes {} tokens, and a text has {}; lower data.context",
                                       net->max_length(), sizes.back()));
  }
  if (const Json* types = model.find("type_vocab_size");
      types != nullptr && *types == 1 && fields.back().name == kTokenTypeIds)
    types->reject(
        "the tokenizer gives the second text of a pair another type, which the model does not have");
  ModelFacts& facts = builder.facts();
  facts.vocab_size = options.vocab_size;
  facts.last_layer = model.origin();
  sizes.push_back(options.hidden_size);
  summarize(*net, sizes, family.body_prefix, facts);
  facts.output_shape = sizes.slice(0, sizes.size() - 1);
  facts.output_shape.back() =
      options.num_labels > 0 ? options.num_labels : std::ssize(options.pooling) * options.hidden_size;
  return net;
}

void read_encoder(const EncoderFamily& family, ConfigReader& file, Json& model) {
  if (family.read) family.read(file, model);
  for (const Option& option : stated_options(family)) {
    if (!is_dropout(option)) file.move_to(model, {option.name.c_str()});
  }
  model.set("vocab_size", file.take("vocab_size", family.file_vocab_size));
  // An export keeps this key, which also tells tokenizers how to pad.
  const Json* pad = file.unread().find("pad_token_id");
  if (pad == nullptr || !pad->is_null())
    model.set("pad_token_id", pad != nullptr ? *pad : family.file_pad_token_id);
  for (const char* key : {"is_decoder", "add_cross_attention", "is_causal"}) file.require(key, {false});
  file.require("position_embedding_type", {"absolute"});
}

void write_encoder(const EncoderFamily& family, const Json& model, Json& file) {
  for (const char* key : {"pooling", "normalize"}) file.erase(key);
  if (!model.has("pad_token_id")) file.set("pad_token_id", Json());
  if (gives_embeddings(model)) file.set("architectures", Json::Array{family.class_stem + "Model"});
  if (family.write) family.write(model, file);
}

}  // namespace

Architecture encoder_architecture(const EncoderFamily& family) {
  TransformersForm form{.model_type = family.model_type,
                        .class_name = family.class_stem + "ForSequenceClassification",
                        .read = std::bind_front(read_encoder, family),
                        .write = std::bind_front(write_encoder, family),
                        .context_option = kContext,
                        .body_prefix = family.body_prefix,
                        .saved_constants = {"*embeddings.position_ids", "*embeddings.token_type_ids"},
                        .head = family.head};
  for (const Option& option : stated_options(family)) {
    if (is_dropout(option))
      form.dropouts.push_back({option.name, {option.name}, option.default_value->number()});
  }
  std::string name = family.model_type;
  std::ranges::replace(name, '-', '_');
  return {.declaration = {name, family.help, all_options(family)},
          .inputs = data::Meaning::Indices,
          .build = std::bind_front(build_encoder, family),
          .transformers = form};
}

}  // namespace ramet::train
