#pragma once

#include <ramet/train/types/warm_start.h>

namespace ramet::train {

/// Warns where the model of `config` is not the one that `init.weights` was trained as, though the tensors
/// may fit, as with another number of heads. A run and a Hugging Face folder both say which that was.
void warn_of_other_model(const Json& config, const DataContext& context, std::vector<std::string>& warnings);

}  // namespace ramet::train
