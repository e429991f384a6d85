#pragma once

// What the stand-ins for NVIDIA's libraries need from the simulated runtime. Every .cpp file in this folder
// is part of the simulator.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>

namespace ramet::simulator {

/// Queues `work` on `stream`, like a kernel: it runs only when something waits for it, perhaps on another
/// thread, so it must capture by value. Only such work may touch device memory, and it must not call the
/// runtime. An exception from it is a fault of the device, which the wait reports. Fails, queuing nothing,
/// unless `stream` belongs to the current device.
[[nodiscard]] cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

/// Whether all of [address, address + bytes) lies in one live allocation on the device of `stream`.
bool is_device_memory(cudaStream_t stream, const void* address, size_t bytes);

/// Counts a call of the function `name`, and says whether a test has asked for this one to fail.
bool should_fail(const char* name);

}  // namespace ramet::simulator
