#pragma once

#include <ramet/nn/child.h>

namespace ramet::nn {

/// Calls `module` under a `checkpoint`: backward computes its activations again, and nothing but the input is
/// kept until then.
Tensor checkpointed_call(const Child<Module>& module, const Tensor& input);

/// Makes every call of a module a `checkpointed_call`. It adds nothing to the module's names, so it changes
/// neither a state dict nor the random draws.
class Checkpointed : public Cloneable<Checkpointed> {
 public:
  explicit Checkpointed(Child<Module> wrapped);

  Tensor forward(const Tensor& input) const { return checkpointed_call(module, input); }
  void fields(Visitor& v) override { v("", module); }

  Child<Module> module;
};

}  // namespace ramet::nn
