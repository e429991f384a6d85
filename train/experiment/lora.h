#pragma once

// The `lora` section of a config.

#include <ramet/train/config/options.h>

namespace ramet::nn {
class Module;
}

namespace ramet::train {

Options lora_options();

/// Patterns of the parameters that train beside the adapters of a resolved `config` with a sized model.
std::vector<std::string> trained_beside_adapters(const Json& config);

/// Freezes `model`, and gives it the adapters that the section `lora` of that config asks for.
void apply_lora(const Json& config, nn::Module& model);

}  // namespace ramet::train
