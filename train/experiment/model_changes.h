#pragma once

#include <ramet/train/types/warm_start.h>

namespace ramet::train {

/// Warns where the model of `config` is not the one that `init.weights` was trained as, though the tensors
/// may fit, as with another number of heads. A run and a Hugging Face folder both say which that was.
void warn_of_other_model(const Json& config, const DataContext& context, std::vector<std::string>& warnings);

/// The options that bear on the outputs, and that the resolved `model` has otherwise than a Hugging Face
/// folder.
std::vector<std::string> changes_from_folder(const std::filesystem::path& folder, const Json& model);

}  // namespace ramet::train
