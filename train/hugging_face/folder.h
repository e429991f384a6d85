#pragma once

// Reading the weights of a model folder as Transformers' `save_pretrained` and the Hugging Face hub lay it
// out.

#include <ramet/core/tensor.h>
#include <ramet/train/hugging_face/files.h>

namespace ramet::train::hugging_face {

// Those of PEFT.
inline constexpr const char* kAdapterConfigFile = "adapter_config.json";
inline constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";

/// Whether `path` is a folder with a model's config or weights, or with an adapter. A run or a checkpoint has
/// them too.
bool has_model_files(const std::filesystem::path& path);

/// Whether it is one of PEFT, with an adapter and no model.
bool is_adapter_folder(const std::filesystem::path& path);

/// The tensors in a model folder, a safetensors file, or the shards that a `.json` index lists.
NamedTensors read_tensors(const std::filesystem::path& source);

}  // namespace ramet::train::hugging_face
