#include <ramet/train/architectures/decoder.h>

namespace ramet::train {

Architecture llama_architecture() {
  return decoder_architecture(
      {.model_type = "llama",
       .class_name = "LlamaForCausalLM",
       .help = "Llama, with the option names, parameter names and shapes of Transformers."});
}

}  // namespace ramet::train
