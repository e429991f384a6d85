#pragma once

#include <ramet/core/device.h>

namespace ramet {

/// Figures from a device's caching allocator. On `meta` they tell what the tensors would take.
struct MemoryStats {
  int64_t allocated_bytes = 0;       ///< Held by live tensors.
  int64_t peak_allocated_bytes = 0;  ///< Since the start, or since `reset_peak_memory_stats`.
  int64_t reserved_bytes = 0;        ///< Allocated, plus cached for reuse.
  int64_t system_allocations = 0;    ///< How often the cache had to ask the system.
};

MemoryStats memory_stats(Device device);
void reset_peak_memory_stats(Device device);
/// Returns the cached blocks to the system.
void empty_cache(Device device);

}  // namespace ramet
