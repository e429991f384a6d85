#pragma once

#include <ramet/core/device.h>

#include <vector>

namespace ramet::testing {

/// cpu:0 to cpu:`count - 1`.
inline std::vector<Device> cpus(int count) {
  std::vector<Device> devices(count);
  for (int index = 0; index < count; ++index) devices[index] = Device(kCPU, index);
  return devices;
}

}  // namespace ramet::testing
