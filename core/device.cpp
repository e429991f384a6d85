#include <ramet/core/check.h>
#include <ramet/core/kernels/factories.h>

#include <algorithm>
#include <charconv>
#include <ostream>

namespace ramet {
namespace {

constexpr std::array<std::string_view, 3> kTypeNames = {"cpu", "cuda", "meta"};

Device parse_device(std::string_view name) {
  const size_t colon = name.find(':');
  const auto* type = std::ranges::find(kTypeNames, name.substr(0, colon));
  bool valid = type != kTypeNames.end();
  int index = 0;
  if (valid && colon != std::string_view::npos) {
    const auto [end, error] = std::from_chars(name.begin() + colon + 1, name.end(), index);
    valid = error == std::errc() && end == name.end();
  }
  if (!valid) fail<InputError>("\"{}\" is not a device; use cpu, cpu:N, cuda:N or meta", name);
  return {static_cast<DeviceType>(type - kTypeNames.begin()), index};
}

}  // namespace

Device::Device(DeviceType type, int index) : type_(type), index_(static_cast<uint8_t>(index)) {
  const int highest = type == kMeta ? 0 : kMaxIndex;
  if (index < 0 || index > highest) {
    fail<InputError>("{}:{} is not a device; the index runs from 0 to {}",
                     kTypeNames[static_cast<size_t>(type)], index, highest);
  }
}

Device::Device(std::string_view name) : Device(parse_device(name)) {}

std::string Device::str() const {
  const std::string_view type = kTypeNames[static_cast<size_t>(type_)];
  return index_ == 0 && !is_cuda() ? std::string(type) : fmt::format("{}:{}", type, index());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.str(); }

bool has_fast_bfloat16(Device device) {
  return !device.is_meta() && kernels::device_info(device).fast_bfloat16;
}

std::string describe(Device device) {
  return device.is_meta() ? "shapes without memory" : kernels::device_info(device).description;
}

}  // namespace ramet
