// The CLI with an architecture and layers of a user's, written against the installed headers alone.

#include <ramet/extend.h>

using namespace ramet;
using namespace ramet::train;

namespace {

/// Mistral without a sliding window is Llama. The options have names of their own, unlike Transformers' keys.
Architecture windowless_mistral() {
  const ValueTypePtr size = value::integer(kAtLeastOne);
  const Options options{{"width", size, kRequired, "The features of each token."},
                        {"intermediate_size", size, 14336, "The features inside each SwiGLU."},
                        {"num_hidden_layers", size, 32, "The number of layers."},
                        {"num_attention_heads", size, 32, "The query heads of a layer."},
                        {"num_key_value_heads", size, 8, "The heads of keys and values."},
                        {"head_dim", size, kRequired, "The features of a head."},
                        {"max_position_embeddings", size, 131072, "The longest sequence."},
                        {"vocab_size", size, 32000, "The number of ids."},
                        {"rms_norm_eps", value::number(kAboveZero), 1e-6, "Added to the mean square."},
                        {"rope_theta", value::number(kAboveZero), 10000.0, "The base of the rotations."},
                        {"tie_word_embeddings", value::boolean(), false, "The head is the embedding."},
                        {"dropout", value::number(kZeroToOne), 0.0, "On the attention weights."}};

  const auto build = [](const Json& model, ModelBuilder& builder) {
    builder.require_input(model, {"N", "T"});
    builder.facts().vocab_size = model["vocab_size"].integer();
    const auto net = std::make_shared<models::Llama>(
        models::LlamaOptions{.vocab_size = model["vocab_size"].integer(),
                             .max_position_embeddings = model["max_position_embeddings"].integer(),
                             .hidden_size = model["width"].integer(),
                             .intermediate_size = model["intermediate_size"].integer(),
                             .num_hidden_layers = model["num_hidden_layers"].integer(),
                             .num_attention_heads = model["num_attention_heads"].integer(),
                             .num_key_value_heads = model["num_key_value_heads"].integer(),
                             .head_dim = model["head_dim"].integer(),
                             .rms_norm_eps = model["rms_norm_eps"].number(),
                             .rope_theta = model["rope_theta"].number(),
                             .attention_dropout = model["dropout"].number(),
                             .tie_word_embeddings = model["tie_word_embeddings"].boolean()});
    builder.follow(model, "", *net, builder.input());
    return net;
  };

  const auto read = [](ConfigReader& file, Json& model) {
    model.set("width", file.take("hidden_size", 4096));
    file.move_to(model, {"intermediate_size", "num_hidden_layers", "num_attention_heads",
                         "num_key_value_heads", "head_dim", "max_position_embeddings", "vocab_size",
                         "rms_norm_eps", "rope_theta", "tie_word_embeddings"});
    file.require("hidden_act", {"silu"});
    ConfigReader rope(file.take("rope_parameters", Json::Object()), file.is_lenient());
    rope.require("rope_type", {"default"});
    rope.move_to(model, {"rope_theta"});
    // Ramet itself refuses a window that is stated.
    if (!file.unread().has("sliding_window"))
      file.refuse(file.unread(), "without sliding_window, there is one of 4096");
  };
  const auto write = [](const Json& model, Json& file) {
    file.erase("width");
    file.set("hidden_size", model["width"]);
    file.set("sliding_window", nullptr);
  };

  return {.declaration = {"windowless_mistral", "Mistral with full attention.", options},
          .inputs = data::Meaning::Indices,
          .build = build,
          .transformers = TransformersForm{.model_type = "mistral",
                                           .class_name = "MistralForCausalLM",
                                           .read = read,
                                           .write = write,
                                           .context_option = "max_position_embeddings",
                                           .dropouts = {{"dropout", {"attention_dropout"}}},
                                           .body_prefix = "model.",
                                           .tied_head = "lm_head.weight"}};
}

/// It has the `model_type` of the built-in one, and so takes over its folders.
Architecture renamed_llama() {
  Architecture variant = find_architecture("llama");
  variant.declaration.name = "own_llama";
  return variant;
}

void add_layers() {
  layer_types().add({.name = "lookup", .help = "An embedding.", .traits = LayerTraits{.takes_ids = true}},
                    [](const Json&, ModelBuilder& builder) {
                      builder.facts().vocab_size = builder.data().vocab_size;
                      return std::make_shared<nn::Embedding>(builder.data().vocab_size, 4);
                    });
  const ValueTypePtr number = value::number();
  const Options options{
      {.name = "noise", .type = number, .default_value = 0, .help = "Declared.", .training_only = true},
      {.name = "p", .type = number, .default_value = 0, .help = "Declared.", .training_only = false},
      {"input_dropout", number, 0, "Known by its name."},
      {"gain", number, 0, "Not known."}};
  layer_types().add({.name = "relay",
                     .help = "An identity.",
                     .options = options,
                     .traits = LayerTraits{.passes_input_on = true}},
                    [](const Json&, ModelBuilder&) { return std::make_shared<nn::Identity>(); });
}

}  // namespace

int main(int argc, char** argv) {
  add_architecture(windowless_mistral());
  add_architecture(renamed_llama());
  add_layers();
  return cli::run(argc, argv);
}
