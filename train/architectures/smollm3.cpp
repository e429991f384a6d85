#include <ramet/train/architectures/decoder.h>
#include <ramet/train/architectures/decoder_gguf.h>

namespace ramet::train {
namespace {

using namespace value;

void configure_smollm3(const Json& model, models::LlamaOptions& options) {
  const Json* listed = model.find("no_rope_layers");
  if (listed != nullptr && std::ssize(listed->elements()) < options.num_hidden_layers)
    listed->reject_as_not("an entry for each of the " + std::to_string(options.num_hidden_layers) +
                          " layers");
  const int64_t interval = model["no_rope_layer_interval"].integer();
  options.unrotated_layers = layers_where(options, [&](int64_t layer) {
    return listed != nullptr ? listed->elements()[layer] == 0 : (layer + 1) % interval == 0;
  });
  options.full_attention_layers = ~options.unrotated_layers;
}

void read_smollm3(ConfigReader& file, Json& model) {
  read_switched_window(file, model, /*if_absent=*/nullptr);
  file.move_to(model, {"no_rope_layer_interval", "no_rope_layers"});
}

}  // namespace

Architecture smollm3_architecture() {
  const Options rotations{{"no_rope_layer_interval", integer(kSize), 4,
                           "The last of each so many layers has no rotary embedding."},
                          {"no_rope_layers", list(integer(kZeroToOne)), kUnset,
                           "Replaces the interval: for each layer, 1 if it rotates and 0 if not."}};
  return decoder_architecture({.model_type = "smollm3",
                               .class_name = "SmolLM3ForCausalLM",
                               .help = "SmolLM3: Llama with some layers that have no rotary embedding.",
                               .defaults = {{"hidden_size", 2048},
                                            {"num_hidden_layers", 36},
                                            {"num_attention_heads", 16},
                                            {"rope_theta", 2e6},
                                            {"tie_word_embeddings", true}},
                               .options = rotations + window_options("those that do not rotate"),
                               .configure = configure_smollm3,
                               .file_defaults = {.vocab_size = 128256,
                                                 .max_position_embeddings = 32768,
                                                 .num_key_value_heads = 4,
                                                 .pad_token_id = 128004},
                               .read = read_smollm3,
                               .write = write_switched_window});
}

GgufModel smollm3_gguf(const GgufSource& source) {
  const models::LlamaOptions options = decoder_options(source);
  if (options.unrotated_layers != layers_where(options, [](int64_t layer) { return (layer + 1) % 4 == 0; })) {
    refuse_for_gguf(source, source.model.has("no_rope_layers") ? "no_rope_layers" : "no_rope_layer_interval",
                    "leaves the rotation out in each fourth layer");
  }
  return decoder_gguf(source, {.architecture = "smollm3", .rotates_neighbours = true});
}

}  // namespace ramet::train
