#include <ramet/train/loop/update_group.h>
#include <ramet/train/types/optimizers.h>

namespace ramet::train {

std::vector<UpdateGroup> UpdateGroup::all_of(const RunModules& modules, const Json& config,
                                             Communicator* replicas) {
  std::vector<UpdateGroup> groups;
  groups.push_back({modules, nullptr, config, replicas});
  for (const RunModules::Member& member : modules.members()) {
    if (member.optimizer) groups.push_back({modules, &member, config, replicas});
  }
  return groups;
}

UpdateGroup::UpdateGroup(const RunModules& modules, const RunModules::Member* own, const Json& config,
                         Communicator* replicas)
    : name_(own != nullptr ? own->name : ""), prefix_(own != nullptr ? own->path() + '.' : "") {
  const RunModules part =
      modules.part(/*with_model=*/own == nullptr, [own](const RunModules::Member& member) {
        return own != nullptr ? &member == own : !member.optimizer && !member.is_constant;
      });
  std::vector<nn::NamedModule> owners;
  if (own == nullptr) owners.push_back({"", &modules.model()});
  for (const RunModules::Member& member : part.members())
    owners.push_back({member.path(), member.module.get()});
  optimizer_ = make_optimizer(own != nullptr ? *own->optimizer : config["optimizer"], owners);
  if (const Json* norm = config["train"].find("clip_grad_norm"))
    optimizer_->set_max_grad_norm(norm->number());
  trainable_ = part.parameters();
  std::erase_if(trainable_, std::not_fn(&Tensor::requires_grad));
  if (replicas != nullptr) reducer_ = std::make_unique<nn::GradientReducer>(part, *replicas);
}

void UpdateGroup::backward(const Tensor& loss, const Tensor& gradient, bool is_last) {
  if (reducer_ && is_last) return reducer_->backward(loss, gradient);
  // Another replica's samples may be the only ones that reach a parameter.
  if (!reducer_ || loss.requires_grad()) loss.backward(gradient);
}

void UpdateGroup::take_gradients(bool on) const {
  for (const Tensor& parameter : trainable_) parameter.set_requires_grad(on);
}

}  // namespace ramet::train
