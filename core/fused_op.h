#pragma once

#include <ramet/core/op.h>

namespace ramet {

/// An op that does the work of several. Its `decompose` is its definition in plain ops, which an observer
/// sees, and which takes whatever arguments the kernels do not.
template <class Result, class... Args>
struct FusedOp {
  Result (*decompose)(Args...);
  Result (*fused)(Args...);
  /// Whether `fused` takes these arguments; null if it takes all.
  bool (*fits)(Args...) = nullptr;

  Result operator()(Args... args) const {
    const bool can_fuse = !is_observed() && (fits == nullptr || fits(args...));
    return (can_fuse ? fused : decompose)(args...);
  }
};

template <class Result, class... Args, class... Rest>
FusedOp(Result (*)(Args...), Rest...) -> FusedOp<Result, Args...>;

}  // namespace ramet
