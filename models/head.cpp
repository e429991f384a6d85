#include <ramet/models/head.h>

namespace ramet::models {

std::optional<LanguageModel::HeadInput> forward_to_head(const nn::Module& model, const Tensor& ids) {
  const auto* language_model = dynamic_cast<const LanguageModel*>(&model);
  if (language_model == nullptr || !language_model->can_use_forward_to_head()) return std::nullopt;
  const detail::ModuleCall call(&model);
  return language_model->forward_to_head(ids);
}

}  // namespace ramet::models
