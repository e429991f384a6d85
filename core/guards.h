#pragma once

// Settings that hold on the calling thread for as long as the guard lives.

#include <ramet/core/device.h>

namespace ramet {

namespace detail {

/// Sets a variable, and puts its value back at the end of the scope.
template <class T>
class [[nodiscard]] ScopedValue {
 public:
  ScopedValue(T& variable, T value) : variable_(variable), previous_(variable) { variable = value; }
  ~ScopedValue() { variable_ = previous_; }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  T& variable_;
  T previous_;
};

}  // namespace detail

bool is_grad_enabled();
bool is_autocast_enabled();

/// Turns the recording of the autograd graph on or off.
class GradModeGuard : detail::ScopedValue<bool> {
 public:
  explicit GradModeGuard(bool enabled);
};

class NoGradGuard : GradModeGuard {
 public:
  NoGradGuard() : GradModeGuard(false) {}
};

/// Mixed precision: matrix products and convolutions of float32 tensors run in bfloat16 and give bfloat16,
/// while sums, means and losses give float32. Parameters and their gradients stay float32.
class AutocastGuard : detail::ScopedValue<bool> {
 public:
  explicit AutocastGuard(bool enabled = true);
};

/// Sets where factories allocate, and so where a module is built.
class DeviceGuard : detail::ScopedValue<Device> {
 public:
  explicit DeviceGuard(Device device);
};

}  // namespace ramet
