#pragma once

// Tells a Hugging Face folder from a run or a checkpoint, whose files have the same names.

#include <filesystem>

namespace ramet::train::hugging_face {

/// Whether `path` is a folder with a model's config or weights, and neither a run nor a checkpoint. An hf://
/// path counts as one.
bool is_model_folder(const std::filesystem::path& path);

/// The model folder that `source` is, or whose own weights it is; else an empty path.
std::filesystem::path folder_of_weights(const std::filesystem::path& source);

}  // namespace ramet::train::hugging_face
