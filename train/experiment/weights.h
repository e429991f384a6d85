#pragma once

// Weights from elsewhere, and how they get into a model.

#include <ramet/core/kernels/blocks.h>
#include <ramet/nn/module.h>
#include <ramet/train/experiment/experiment.h>

namespace ramet::train {

/// The model of `checkpoint` under the experiment's config, on its first device: in eval mode, and with LoRA
/// adapters merged.
ModulePtr load_trained_model(const Experiment& experiment, const Checkpoint& checkpoint);
/// The same with all matrices held as a frozen base is, for an experiment without a `frozen_dtype`. An
/// adapter stays beside its weight where rounding their sum would lose it.
ModulePtr load_rounded_model(const Experiment& experiment, const Checkpoint& checkpoint, Compression format);

/// The weights that the checkpoint's config selects, with LoRA adapters merged. Some may be compressed
/// (core/compressed.h), and take their full size only in the pieces that are read.
NamedTensors plain_weights(const Checkpoint& checkpoint);

/// The same without loading the model, whatever its `frozen_dtype`: the checkpoint's own tensors, where each
/// adapter has become the update of a compressed one.
NamedTensors weights_with_updates(const Checkpoint& checkpoint);

/// Reads a safetensors file, an index of shards, a model folder, a checkpoint folder or a run folder.
/// If the weights are `to_be_rounded`, a run's adapters come as updates that rounding leaves alone.
NamedTensors read_weights(const std::filesystem::path& source, bool to_be_rounded = false);

/// The task's own modules, if `source` is a run or a checkpoint with that type of `task`; else nothing.
NamedTensors read_task_weights(const std::filesystem::path& source, const Json& task);

/// What Transformers has in place of an architecture's `body_prefix`, in a multimodal model.
inline constexpr std::string_view kTextModelPrefix = "model.language_model.";

/// A model of embeddings carries a pooler along, as buffers that are zeros if its folder had none. No other
/// model may take those for weights.
NamedTensors without_blank_pooler(NamedTensors weights);

/// Gives the name that `model` has for a tensor of another tool, or nothing for one that loading passes over.
using Renaming = std::function<std::optional<std::string>(const std::string& stored)>;
Renaming renaming_for(const nn::Module& model);

/// `weights` with the prefixes that `model` has, and without constants that other tools save.
NamedTensors under_names_of(const nn::Module& model, NamedTensors weights);

/// A strict `load_state_dict` that allows for the habits of other tools: a prefix more or less, constants
/// saved as tensors, batch norms without their counter. Adapters that `weights` lack stay as they are.
void load_weights(nn::Module& model, NamedTensors weights, std::vector<std::string> skip = {});

}  // namespace ramet::train
