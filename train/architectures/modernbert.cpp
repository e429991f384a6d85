#include <ramet/models/modernbert.h>
#include <ramet/train/architectures/encoder.h>

namespace ramet::train {
namespace {

using namespace value;

constexpr const char* kGlobalLayer = "full_attention";
constexpr const char* kLocalLayer = "sliding_attention";
constexpr std::pair<const char*, const char*> kThetas[] = {{kGlobalLayer, "global_rope_theta"},
                                                           {kLocalLayer, "local_rope_theta"}};

Options modernbert_options() {
  return {
      {"global_attn_every_n_layers", integer(kSize), 3, "The first of each so many layers sees all tokens."},
      {"layer_types", list(choice({kGlobalLayer, kLocalLayer})), kUnset,
       "One for each layer, in place of that."},
      {"local_attention", integer(kSize), 128, "The other layers see half as many tokens each way."},
      {"global_rope_theta", number(kAboveZero), 160000.0, "The base of the rotations in the global layers."},
      {"local_rope_theta", number(kAboveZero), 10000.0, "That in the others."},
      {"norm_eps", number(kAboveZero), 1e-5, "Added to the variance."},
      {"norm_bias", boolean(), false, "Biases in the norms."},
      {"attention_bias", boolean(), false, "Biases in attention."},
      {"mlp_bias", boolean(), false, "Biases in the MLPs."},
      {"classifier_pooling", choice({"cls", "mean"}), "cls", "What the head gets of the tokens."},
      {"classifier_activation", activation_choice(), "gelu", "The head's activation."},
      {"classifier_bias", boolean(), false, "A bias in the head's first layer."},
      {"embedding_dropout", number(kZeroToOne), 0, "On the embeddings."},
      {"mlp_dropout", number(kZeroToOne), 0, "Inside each MLP."}};
}

std::vector<bool> sliding_layers(const Json& model) {
  const int64_t layers = model["num_hidden_layers"].integer();
  const Json* types = model.find("layer_types");
  if (types != nullptr && std::ssize(types->elements()) != layers)
    types->reject("expected one for each of " + std::to_string(layers) + " layers");
  std::vector<bool> slides(layers);
  for (int64_t i = 0; i < layers; ++i)
    slides[i] = types != nullptr ? types->elements()[i] == kLocalLayer
                                 : i % model["global_attn_every_n_layers"].integer() != 0;
  return slides;
}

std::shared_ptr<models::TextEncoder> make_modernbert(const Json& model,
                                                     const models::EncoderOptions& shared) {
  models::ModernBertOptions options{shared, sliding_layers(model)};
  options.local_attention = model["local_attention"].integer();
  options.global_rope_theta = model["global_rope_theta"].number();
  options.local_rope_theta = model["local_rope_theta"].number();
  options.layer_norm_eps = model["norm_eps"].number();
  options.norm_bias = model["norm_bias"].boolean();
  options.attention_bias = model["attention_bias"].boolean();
  options.mlp_bias = model["mlp_bias"].boolean();
  options.classifier_activation = activation_named(model["classifier_activation"]);
  options.classifier_bias = model["classifier_bias"].boolean();
  options.embedding_dropout = model["embedding_dropout"].number();
  options.mlp_dropout = model["mlp_dropout"].number();
  if (options.num_labels > 0 && model["classifier_pooling"] == "mean")
    options.pooling = {models::Pooling::Mean};
  return std::make_shared<models::ModernBert>(options);
}

/// Transformers 5 has the bases in "rope_parameters", and prefers them to the older keys.
void read_modernbert(ConfigReader& file, Json& model) {
  file.require("rope_scaling", {Json()});
  ConfigReader by_type(file.take("rope_parameters", Json::Object()), file.is_lenient());
  for (const auto& [type, option] : kThetas) {
    ConfigReader rope(by_type.take(type, Json::Object()), file.is_lenient());
    for (const char* key : {"rope_type", "type"}) rope.require(key, {"default"});
    if (const Json theta = rope.take("rope_theta", file.take(option)); !theta.is_null())
      model.set(option, theta);
  }
  for (const auto& [key, value] : by_type.unread().members())
    file.refuse(value,
                R"(ModernBERT states its rotary settings under "full_attention" and "sliding_attention")");
}

}  // namespace

Architecture modernbert_architecture() {
  return encoder_architecture(
      {.model_type = "modernbert",
       .class_stem = "ModernBert",
       .help = "ModernBERT: an encoder with norms first, GeGLU, rotary positions, and mostly sliding layers.",
       .body_prefix = "model.",
       .head = {.last_layer = "classifier", .other_layers = {"head.dense", "head.norm"}},
       .keys = {.activation = "hidden_activation", .attention_dropout = "attention_dropout"},
       .options = modernbert_options(),
       .defaults = {{"max_position_embeddings", 8192},
                    {"intermediate_size", 1152},
                    {"num_hidden_layers", 22},
                    {"attention_dropout", 0},
                    {"classifier_dropout", 0}},
       .file_vocab_size = 50368,
       .file_pad_token_id = 50283,
       .read = read_modernbert,
       .make = make_modernbert});
}

}  // namespace ramet::train
