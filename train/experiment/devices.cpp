#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/runtime/cuda_library.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/experiment/devices.h>

namespace ramet::train {
namespace {

/// "cuda:2" or "cuda:2-5".
void append_range(std::string_view item, std::vector<Device>& devices) {
  const size_t colon = item.find(':');
  const size_t dash = item.find('-', colon);
  const Device first(item.substr(0, dash));
  Device last = first;
  if (dash != std::string_view::npos) {
    last = Device(fmt::format("{}:{}", item.substr(0, colon), item.substr(dash + 1)));
  }
  if (first.is_meta()) fail<InputError>("meta holds no data");
  if (last.index() < first.index()) fail<InputError>("the range {} runs backwards", item);
  for (int index = first.index(); index <= last.index(); ++index) devices.emplace_back(first.type(), index);
}

}  // namespace

std::vector<Device> available_devices() {
  std::vector<Device> devices = {kCPU};
  for (int index = 0; index < cuda::device_count(); ++index) devices.emplace_back(kCUDA, index);
  return devices;
}

std::vector<Device> parse_devices(std::string_view list) {
  if (list == "auto") {
    const std::vector<Device> all = available_devices();
    if (cuda::has_unusable_gpus())
      warn_once("unusable_gpus",
                fmt::format("using the CPU, as no GPU can be used: {} (--devices cpu hides this)",
                            cuda::unavailable_reason()));
    return {all.begin() + (all.size() > 1 ? 1 : 0), all.end()};
  }
  std::string items = std::string(list) + ',';
  std::erase(items, ' ');
  std::vector<Device> devices;
  try {
    for (size_t start = 0; start < items.size(); start = items.find(',', start) + 1) {
      append_range(items.substr(start, items.find(',', start) - start), devices);
    }
  } catch (const InputError& error) {
    fail<InputError>("\"{}\" is not a device list such as auto, cpu, cpu:0,cpu:1 or cuda:0-7: {}", list,
                     error.what());
  }
  return devices;
}

std::vector<Device> select_devices(std::string_view list) {
  std::vector<Device> devices = parse_devices(list);
  for (const Device device : devices) cuda::require(device);
  return devices;
}

}  // namespace ramet::train
