#include <ramet/train/architectures/decoder.h>
#include <ramet/train/architectures/decoder_gguf.h>

namespace ramet::train {
namespace {

void read_mistral(ConfigReader& file, Json& model) {
  model.set("sliding_window", take_nullable(file, "sliding_window", 4096));
  file.move_to(model, {"layer_types"});
}

void write_mistral(const Json& model, Json& file) {
  if (model["sliding_window"] == 0) file.set("sliding_window", nullptr);
  // With "layer_types", Transformers loads the folder as a Ministral, which has no default for this.
  if (!model.has("head_dim"))
    file.set("head_dim", model["hidden_size"].integer() / model["num_attention_heads"].integer());
}

}  // namespace

Architecture mistral_architecture() {
  return decoder_architecture({.model_type = "mistral",
                               .class_name = "MistralForCausalLM",
                               .help = "Mistral: Llama with a sliding window.",
                               .lacks = {"attention_bias", "mlp_bias"},
                               .defaults = {{"intermediate_size", 14336}},
                               .options = window_options("all"),
                               .file_defaults = {.max_position_embeddings = 131072, .num_key_value_heads = 8},
                               .read = read_mistral,
                               .write = write_mistral});
}

GgufModel mistral_gguf(const GgufSource& source) { return decoder_gguf(source, llama_decoder()); }

}  // namespace ramet::train
