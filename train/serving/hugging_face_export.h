#pragma once

#include <ramet/core/tensor.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train::hugging_face {

/// Writes, atomically, a folder that Transformers loads, with its tokenizer. `model` is that section
/// of a checkpoint's config. It replaces no folder but an earlier export. Returns the tensors that it wrote.
NamedTensors write_folder(const std::filesystem::path& folder, const Json& model, NamedTensors weights,
                          const Preprocessing& preprocessing);

/// The same for an adapter of PEFT, with this adapter_config.json.
void write_adapter_folder(const std::filesystem::path& folder, const Json& config,
                          const NamedTensors& tensors, const Preprocessing& preprocessing);

}  // namespace ramet::train::hugging_face
