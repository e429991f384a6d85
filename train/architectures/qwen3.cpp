#include <ramet/train/architectures/decoder_gguf.h>
#include <ramet/train/architectures/qwen.h>

namespace ramet::train {

Architecture qwen3_architecture() {
  DecoderFamily family = qwen_family("qwen3", "Qwen3ForCausalLM",
                                     "Qwen3: Llama with a norm on each head of the queries and keys.");
  family.defaults.push_back({"head_dim", 128});
  family.configure = [shared = family.configure](const Json& model, models::LlamaOptions& options) {
    shared(model, options);
    options.qk_norm = true;
  };
  return decoder_architecture(family);
}

GgufModel qwen3_gguf(const GgufSource& source) { return decoder_gguf(source, {.architecture = "qwen3"}); }

}  // namespace ramet::train
