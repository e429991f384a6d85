#pragma once

#include <ramet/models/language_model.h>

namespace ramet::models {

/// `LanguageModel::forward_to_head`, if `model` is a language model whose `forward` that method stands for.
std::optional<LanguageModel::HeadInput> forward_to_head(const nn::Module& model, const Tensor& ids);

}  // namespace ramet::models
