#include <ramet/core/ops.h>
#include <ramet/train/tasks/output_meaning.h>

namespace ramet::train {

OutputMeaning::OutputMeaning(const Experiment& experiment)
    : size_(experiment.model_facts().output_shape.slice(1).product()) {
  const Dims& output = experiment.model_facts().output_shape;
  const std::string& loss = experiment.config()["loss"]["type"].string();
  int64_t classes = 0;
  if (loss == "bce_with_logits") {
    kind_ = size_ == 1 ? Kind::Classes : Kind::YesOrNo;
    classes = size_ == 1 ? 2 : 0;
  } else if (const auto labels = experiment.make_loss(kMeta)->limits().classes;
             labels || loss == "cross_entropy") {
    kind_ = Kind::Classes;
    const auto last = static_cast<int64_t>(output.size()) - 1;
    const auto fits = [&](int64_t dim) { return labels ? output[dim] == *labels : output[dim] > 1; };
    class_dim_ = (experiment.model_facts().features_last && fits(last)) || !fits(1) ? last : 1;
    classes = output[class_dim_];
  }
  class_names_ = experiment.preprocessing().classes();
  // Beside names, a bare number could be taken for a class.
  const char* prefix = class_names_.empty() ? "" : "unused_";
  for (int64_t label = std::ssize(class_names_); label < classes; ++label)
    class_names_.push_back(prefix + std::to_string(label));
  if (const Json* target = experiment.preprocessing().values.find("target"); target && target->has("mean")) {
    value_name_ = (*target)["name"].string();
    mean_ = (*target)["mean"].number();
    std_ = (*target)["std"].number();
  }
}

Tensor OutputMeaning::class_scores(const Tensor& outputs) const {
  if (is_binary()) {
    const Tensor yes = outputs.reshape({-1, 1});
    return cat({zeros_like(yes), yes}, 1);
  }
  Dims order;
  for (int64_t dim = 0; dim < outputs.dim(); ++dim) {
    if (dim != class_dim_) order.push_back(dim);
  }
  order.push_back(class_dim_);
  return outputs.permute(order).reshape({-1, outputs.size(class_dim_)});
}

Tensor OutputMeaning::true_classes(const Tensor& targets) const {
  if (!targets.is_floating_point()) return targets.flatten();
  return is_binary() ? (targets.flatten() > 0.5).to(kInt64) : class_scores(targets).argmax(1);
}

Tensor OutputMeaning::values(const Tensor& standardised) const {
  return standardised.reshape({-1, size_}).to(kFloat64) * std_ + mean_;
}

}  // namespace ramet::train
