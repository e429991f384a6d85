#pragma once

#include <ramet/train/types.h>

namespace ramet::train {

/// All but `activation_checkpointing`.
Options llama_options();
ModulePtr build_llama(const Json& model, ModelBuilder& builder);

}  // namespace ramet::train
