#pragma once

#include <ramet/core/device.h>
#include <ramet/core/guards.h>

namespace ramet {

/// For a scope on this thread, ops on `meta` divide their work as they would on `device`, so that they count
/// the memory that they would take there.
class [[nodiscard]] MetaStandInGuard : detail::ScopedValue<Device> {
 public:
  explicit MetaStandInGuard(Device device);
};

/// The device that `meta` stands in for, and any other as it is.
Device planned_device(Device device);

}  // namespace ramet
