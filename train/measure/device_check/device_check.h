#pragma once

// Proves that this machine's devices compute the right numbers, with no data and no other program.

#include <ramet/core/device.h>

#include <functional>
#include <string>
#include <vector>

namespace ramet::train {

/// What one check found on one device or group of devices.
struct Finding {
  std::string check;
  std::string precision;
  std::string size;
  std::string device = {};
  /// Relative to the reference. A tolerance of 0 asks for the same bits.
  double error = 0;
  double tolerance = 0;
  double speed = 0;
  std::string unit = {};
  /// An error that was thrown, or a fault that `error` does not measure.
  std::string problem = {};

  bool passed() const { return problem.empty() && error <= tolerance; }
};

enum class CheckSize : uint8_t { Small, Medium, Real };

struct DeviceCheck {
  /// Every GPU, or the CPU if there is none. A device far slower than any real GPU gets small sizes.
  static DeviceCheck of_this_machine();

  /// Calls `found` for each result as it comes, and goes on past failures.
  void run(const std::function<void(const Finding&)>& found) const;
  bool is_of_gpus() const { return devices.front().is_cuda(); }
  /// What the CPU computes the reference in.
  std::string reference_precision() const { return is_of_gpus() ? "fp32" : "fp64"; }

  std::vector<Device> devices;
  CheckSize size;
};

}  // namespace ramet::train
