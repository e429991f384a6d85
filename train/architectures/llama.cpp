#include <ramet/train/architectures/decoder.h>
#include <ramet/train/architectures/decoder_gguf.h>

namespace ramet::train {

Architecture llama_architecture() {
  return decoder_architecture(
      {.model_type = "llama",
       .class_name = "LlamaForCausalLM",
       .help = "Llama, with the option names, parameter names and shapes of Transformers."});
}

GgufModel llama_gguf(const GgufSource& source) { return decoder_gguf(source, llama_decoder()); }

}  // namespace ramet::train
