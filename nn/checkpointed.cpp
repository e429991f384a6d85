#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/check.h>
#include <ramet/nn/checkpointed.h>
#include <ramet/nn/detail/tree.h>

#include <unordered_map>

namespace ramet::nn {
namespace {

uint64_t writes_to_parameters(const Module& module) {
  uint64_t writes = 0;
  for (const MemberTensor& member : tensors_of(module)) {
    if (member.role == Visitor::Role::Parameter) writes += member.tensor.version();
  }
  return writes;
}

/// Whether each module of a tree is in train mode.
using TreeModes = std::unordered_map<const Module*, bool>;

TreeModes modes_in_tree(Module& root) {
  TreeModes modes;
  for (const NamedModule& entry : root.named_modules()) modes[entry.module] = entry.module->is_training();
  return modes;
}

/// `train` reaches all that lies below, so a shared module is set again after each of its owners.
void set_modes_in_tree(Module& root, const TreeModes& modes) {
  if (const auto found = modes.find(&root); found != modes.end()) root.train(found->second);
  for (const NamedModule& child : root.named_children()) set_modes_in_tree(*child.module, modes);
}

}  // namespace

Tensor checkpointed_call(const Child<Module>& module, const Tensor& input) {
  if (!is_grad_enabled()) return module(input);
  const auto call = [module, writes = writes_to_parameters(*module),
                     modes = modes_in_tree(*module)](const Tensor& x) {
    if (!is_recomputing()) return module(x);
    // No op would notice a change to a parameter that it does not save, such as a bias.
    RAMET_CHECK(writes_to_parameters(*module) == writes,
                "checkpoint: a parameter of {} was changed in place after forward", module->name());
    if (modes_in_tree(*module) == modes) return module(x);
    const EvalGuard gives_modes_back(*module);
    set_modes_in_tree(*module, modes);
    return module(x);
  };
  return checkpoint(call, input);
}

Checkpointed::Checkpointed(Child<Module> wrapped) : module(std::move(wrapped)) {
  RAMET_CHECK(module, "Checkpointed: the module must not be absent");
}

}  // namespace ramet::nn
