#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/check.h>
#include <ramet/nn/checkpointed.h>
#include <ramet/nn/detail/tree.h>

namespace ramet::nn {
namespace {

uint64_t writes_to_parameters(const Module& module) {
  uint64_t writes = 0;
  for (const MemberTensor& member : tensors_of(module)) {
    if (member.role == Visitor::Role::Parameter) writes += member.tensor.version();
  }
  return writes;
}

}  // namespace

Tensor checkpointed_call(const Child<Module>& module, const Tensor& input) {
  if (!is_grad_enabled()) return module(input);
  // No op would notice a change to a parameter that it does not save, such as a bias.
  const auto call = [module, writes = writes_to_parameters(*module)](const Tensor& x) {
    RAMET_CHECK(!is_recomputing() || writes_to_parameters(*module) == writes,
                "checkpoint: a parameter of {} was changed in place after forward", module->name());
    return module(x);
  };
  return checkpoint(call, input);
}

Checkpointed::Checkpointed(Child<Module> wrapped) : module(std::move(wrapped)) {
  RAMET_CHECK(module, "Checkpointed: the module must not be absent");
}

}  // namespace ramet::nn
