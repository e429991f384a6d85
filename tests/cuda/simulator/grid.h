#pragma once

// Runs a kernel's threads, one at a time. Only one kernel runs at a time in the whole process.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <source_location>
#include <span>

// NOLINTBEGIN(readability-identifier-naming)
extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace ramet::simulator {

inline constexpr unsigned kLanes = 32;
inline constexpr unsigned kMaxThreads = 1024;
inline constexpr size_t kDefaultSharedBytes = size_t{48} << 10;
inline constexpr size_t kMaxSharedBytes = size_t{227} << 10;

using Site = std::source_location;

/// Checks a launch and queues it. `pointers` are those arguments that must point into the device's memory.
cudaError_t submit_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                          std::span<const void* const> pointers, std::function<void()> thread);

/// Calls `thread` for each thread of the grid. Throws if they break a rule.
void run_grid(unsigned blocks, unsigned threads, size_t shared_bytes, const std::function<void()>& thread);

/// For a kernel's thread: waits for all of its block.
void meet_block(const Site& site);
/// For a kernel's thread: waits for all of its warp, and returns what each of the lanes brought.
const uint64_t* meet_warp(unsigned mask, uint64_t value, const Site& site);
/// The same, but it also lets the lanes see what the others have written, which a shuffle does not.
void order_warp(unsigned mask, const Site& site);

}  // namespace ramet::simulator
