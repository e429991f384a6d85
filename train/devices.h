#pragma once

#include <ramet/core/device.h>

#include <vector>

namespace ramet::train {

/// Whether this build has the CUDA back end.
inline constexpr bool kCudaBuilt = false;

/// The machine's processors: the CPU, then each GPU.
std::vector<Device> available_devices();

/// Parses "auto" (every GPU, else the CPU), or devices and ranges between commas: "cpu", "cuda:0,cuda:2",
/// "cuda:0-7". The devices need not exist.
std::vector<Device> parse_devices(std::string_view list);

/// The device of a list that this build can compute on; any other list is an `InputError` that says why.
Device select_device(std::string_view list);

}  // namespace ramet::train
