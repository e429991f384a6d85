#pragma once

#include <ramet/train/serving/peft_export.h>

#include <functional>

namespace ramet::train::hugging_face {

/// Writes, atomically, a folder that Transformers loads, with its tokenizer or its image processor. It
/// replaces no folder but an earlier export. Returns the tensors that it wrote, which `round` gave it.
NamedTensors write_folder(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                          NamedTensors weights,
                          const std::function<NamedTensors(const NamedTensors&)>& round);

/// The same for an adapter of PEFT.
void write_adapter_folder(const std::filesystem::path& folder, const PeftAdapter& adapter,
                          const Checkpoint& checkpoint);

}  // namespace ramet::train::hugging_face
