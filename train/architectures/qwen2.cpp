#include <ramet/train/architectures/decoder_gguf.h>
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

GgufModel qwen2_gguf(const GgufSource& source) {
  const models::LlamaOptions options = decoder_options(source);
  if (*options.head_dim * options.num_attention_heads != options.hidden_size)
    refuse_for_gguf(source, "head_dim", "takes it to be hidden_size / num_attention_heads");
  return decoder_gguf(source, {.architecture = "qwen2"});
}

}  // namespace ramet::train
