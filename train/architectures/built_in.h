#pragma once

#include <ramet/train/types.h>

namespace ramet::train {

bool starts_with_embedding(const Json& layers);
ModulePtr build_sequential(const Json& model, ModelBuilder& builder);
ModulePtr build_resnet(const Json& model, ModelBuilder& builder);
ModulePtr build_gpt2(const Json& model, ModelBuilder& builder);
/// All but `activation_checkpointing`.
Options llama_options();
ModulePtr build_llama(const Json& model, ModelBuilder& builder);

}  // namespace ramet::train
