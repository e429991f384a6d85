#pragma once

// Weights from elsewhere, and how they get into a model.

#include <ramet/nn/module.h>
#include <ramet/train/run/checkpoint.h>

namespace ramet::train {

/// The weights that the checkpoint's config selects, with LoRA adapters merged.
NamedTensors plain_weights(const Checkpoint& checkpoint);

/// Reads a safetensors file, an index of shards, a model folder, a checkpoint folder or a run folder.
NamedTensors read_weights(const std::filesystem::path& source);

/// A strict `load_state_dict` that allows for the habits of other tools: a prefix more or less, constants
/// saved as tensors, batch norms without their counter. Adapters that `weights` lack stay as they are.
void load_weights(nn::Module& model, NamedTensors weights, std::vector<std::string> skip = {});

}  // namespace ramet::train
