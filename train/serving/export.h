#pragma once

// A trained model in the formats of other tools. LoRA adapters are merged, except for PEFT, and every write
// is atomic.

#include <ramet/train/run/checkpoint.h>

namespace ramet::train {

/// Makes the checkpoint stand for the moving average, or for the weights as trained.
/// Otherwise it stands for those that validation scored.
void choose_weights(Checkpoint& checkpoint, bool averaged);

// These return the tensors that they wrote. `dtype` applies to floating-point ones.

/// Under every name, as PyTorch's `load_state_dict` expects them.
NamedTensors export_safetensors(const Checkpoint& checkpoint, const std::filesystem::path& file,
                                std::optional<DType> dtype = {});
/// A folder for Transformers, with the run's tokenizer if it has one.
NamedTensors export_hugging_face(const Checkpoint& checkpoint, const std::filesystem::path& folder,
                                 std::optional<DType> dtype = {});
/// A folder for PEFT, with the LoRA adapters apart from the model.
NamedTensors export_peft(const Checkpoint& checkpoint, const std::filesystem::path& folder,
                         std::optional<DType> dtype = {});

}  // namespace ramet::train
