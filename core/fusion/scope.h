#pragma once

#include <ramet/core/fusion/hooks.h>

#include <functional>

namespace ramet::fusion {

/// Runs `forward`, and fuses the ops that it calls on this thread. They have all run when it returns.
void run_fused(const std::function<void()>& forward);

/// The same if `fuses`, and else just `forward()`.
template <class Forward>
auto fused_if(bool fuses, const Forward& forward) {
  if (!fuses) return forward();
  decltype(forward()) result;
  run_fused([&] { result = forward(); });
  return result;
}

/// Runs the calls that wait on this thread, and defers no more while it lives.
class EagerGuard {
 public:
  EagerGuard();

 private:
  detail::ScopedValue<Tape*> current_;
  detail::ScopedValue<Tape*> recording_;
};

}  // namespace ramet::fusion
