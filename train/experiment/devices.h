#pragma once

#include <ramet/core/device.h>

#include <vector>

namespace ramet::train {

/// The machine's processors: the CPU, then each GPU.
std::vector<Device> available_devices();

/// Parses "auto" (every GPU, else the CPU), or devices and ranges between commas: "cpu", "cuda:0,cuda:2",
/// "cuda:0-7". The devices need not exist.
std::vector<Device> parse_devices(std::string_view list);

/// The same, but a GPU that is not there is an `InputError` that says what was found.
std::vector<Device> select_devices(std::string_view list);

}  // namespace ramet::train
