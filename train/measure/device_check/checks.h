#pragma once

// The kinds of check, and what they share.

#include <ramet/core/tensor.h>
#include <ramet/train/measure/device_check/device_check.h>

#include <array>

namespace ramet::train::device_check {

using Report = std::function<void(const Finding&)>;

void check_ops(const DeviceCheck& check, const Report& report);
void check_training(const DeviceCheck& check, const Report& report);
void check_transfers(const DeviceCheck& check, const Report& report);

/// One value for each `CheckSize`.
template <class T>
using BySize = std::array<T, 3>;
template <class T>
const T& at_size(const BySize<T>& values, const DeviceCheck& check) {
  return values[static_cast<size_t>(check.size)];
}

/// `finding` as `measure` fills it in. What that throws becomes its problem.
Finding attempt(Finding finding, const std::function<void(Finding&)>& measure);
/// The time of one call of `work`, from as many as fit into a tenth of a second.
double seconds_per_call(Device device, const std::function<void()>& work);
/// The largest difference, over the largest magnitude of `expected`. NaN if either has one.
double relative_error(const Tensor& found, const Tensor& expected);
/// The devices that train and sum together: all GPUs, or two replicas on the CPU. It is empty for a lone GPU.
std::vector<Device> group_of(const DeviceCheck& check);
/// "cuda:0", "cuda:0-7"
std::string range_text(const std::vector<Device>& devices);

}  // namespace ramet::train::device_check
