#pragma once

#include <ramet/train/run/checkpoint.h>

namespace ramet::train::hugging_face {

/// A model's folder, as if a run on text or on images had saved it. The tensors keep the folder's names.
/// `assignments` are those of `--set`, which for an encoder decide on pairs and on the pooling.
Checkpoint as_checkpoint(const std::filesystem::path& source,
                         const std::vector<std::string>& assignments = {});

/// Gives such a checkpoint what a run's has: each tensor under each name of the model, and the folder's other
/// files. Returns the warnings.
std::vector<std::string> complete_for_export(Checkpoint& checkpoint);

}  // namespace ramet::train::hugging_face
