#pragma once

#include <ramet/core/guards.h>

namespace ramet::autograd {

/// For a scope in which modules hold other tensors than their own, as in `nn::functional_call`. There
/// `checkpoint` is a plain call, and one from outside the scope refuses to run again.
class [[nodiscard]] KeepActivationsGuard : detail::ScopedValue<bool> {
 public:
  KeepActivationsGuard();
};

}  // namespace ramet::autograd
