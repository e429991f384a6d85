#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/cuda_library.h>
#include <ramet/train/experiment/devices.h>
#include <ramet/train/measure/device_check/checks.h>

#include <algorithm>
#include <chrono>

namespace ramet::train {
namespace device_check {

Finding attempt(Finding finding, const std::function<void(Finding&)>& measure) {
  try {
    measure(finding);
  } catch (const std::exception& error) {
    finding.problem = error.what();
  }
  return finding;
}

double seconds_per_call(Device device, const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  constexpr double kEnoughSeconds = 0.05;
  cuda::synchronize(device);
  for (int calls = 1;; calls *= 2) {
    const Clock::time_point start = Clock::now();
    for (int call = 0; call < calls; ++call) work();
    cuda::synchronize(device);
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    if (seconds >= kEnoughSeconds) return seconds / calls;
  }
}

double relative_error(const Tensor& found, const Tensor& expected) {
  const Tensor difference = abs(found.to(kCPU).to(expected.dtype()) - expected);
  return max(difference).item<double>() / max(abs(expected)).item<double>();
}

std::vector<Device> group_of(const DeviceCheck& check) {
  if (!check.is_of_gpus()) return parse_devices("cpu:0-1");
  return check.devices.size() > 1 ? check.devices : std::vector<Device>();
}

std::string range_text(const std::vector<Device>& devices) {
  if (devices.size() == 1) return devices.front().str();
  return fmt::format("{}:0-{}", devices.front().is_cuda() ? "cuda" : "cpu", devices.back().index());
}

}  // namespace device_check

namespace {

/// A simulated GPU multiplies a thousand times slower than a real one, and would take hours over real sizes.
bool is_far_too_slow(Device gpu) {
  constexpr int64_t kSide = 256;
  constexpr double kSlowestFlops = 5e10;
  try {
    const Tensor x = ones({kSide, kSide}, gpu);
    matmul(x, x);  // The first call loads the library.
    return 2.0 * kSide * kSide * kSide / device_check::seconds_per_call(gpu, [&] { matmul(x, x); }) <
           kSlowestFlops;
  } catch (const Error&) {
    return true;  // The checks will meet the same error, and report it.
  }
}

}  // namespace

DeviceCheck DeviceCheck::of_this_machine() {
  if (cuda::has_unusable_gpus()) return {{kCPU}, CheckSize::Medium};
  const std::vector<Device> devices = parse_devices("auto");
  if (devices.front().is_cpu()) return {devices, CheckSize::Medium};
  return {devices, std::ranges::all_of(devices, is_far_too_slow) ? CheckSize::Small : CheckSize::Real};
}

void DeviceCheck::run(const std::function<void(const Finding&)>& found) const {
  using namespace device_check;
  if (cuda::has_unusable_gpus())
    found({.check = "start",
           .precision = "",
           .size = "",
           .device = "cuda",
           .problem = cuda::unavailable_reason()});
  for (const auto check : {check_ops, check_transfers, check_training}) check(*this, found);
}

}  // namespace ramet::train
