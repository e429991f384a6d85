#pragma once

// The `lora` section of a config.

#include <ramet/train/config/options.h>

namespace ramet::nn {
class Module;
}

namespace ramet::train {

Options lora_options();

/// Freezes `model`, and gives it the adapters that the resolved section `lora` asks for.
void apply_lora(const Json& lora, nn::Module& model);

}  // namespace ramet::train
