#include <ramet/train/architectures/qwen.h>

namespace ramet::train {

Architecture qwen2_architecture() {
  DecoderFamily family = qwen_family("qwen2", "Qwen2ForCausalLM",
                                     "Qwen2 and Qwen2.5: Llama with biases on queries, keys and values.");
  family.lacks.emplace_back("attention_bias");
  family.configure = [shared = family.configure](const Json& model, models::LlamaOptions& options) {
    shared(model, options);
    options.qkv_bias = true;
  };
  return decoder_architecture(family);
}

}  // namespace ramet::train
