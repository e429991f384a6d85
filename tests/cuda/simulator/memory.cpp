// Allocations and copies. Every copy is checked against the allocations that it names.

#include <cstdlib>
#include <cstring>
#include <optional>

#include "cuda/simulator/control.h"
#include "cuda/simulator/machine.h"
#include "cuda/simulator/simulator.h"

using namespace ramet::simulator;

namespace {

constexpr size_t kAlignment = 256;
constexpr int kPinned = -1;
constexpr int kPageable = -2;

struct Allocation {
  size_t bytes;
  int place;  // A device, or kPinned.
};

std::map<const std::byte*, Allocation>& allocations() {
  static auto* all = new std::map<const std::byte*, Allocation>;
  return *all;
}

size_t aligned(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

/// A device, kPinned or kPageable. Nothing if the range runs over the end of an allocation.
std::optional<int> place_of(const void* address, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  auto next = allocations().upper_bound(first);
  if (next == allocations().begin()) return kPageable;
  const auto& [start, allocation] = *--next;
  const size_t offset = first - start;
  if (offset + bytes <= allocation.bytes) return allocation.place;
  return offset < allocation.bytes ? std::nullopt : std::optional(kPageable);
}

bool fits(cudaMemcpyKind kind, int to, int from) {
  switch (kind) {
    case cudaMemcpyHostToDevice: return to >= 0 && from < 0;
    case cudaMemcpyDeviceToHost: return to < 0 && from >= 0;
    case cudaMemcpyDeviceToDevice: return to >= 0 && from >= 0;
    default: return kind == cudaMemcpyDefault;
  }
}

cudaError_t submit_copy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  if (!is_stream(stream)) return cudaErrorInvalidResourceHandle;
  const auto* source = static_cast<const std::byte*>(from);
  if (to < source + bytes && from < static_cast<std::byte*>(to) + bytes) return cudaErrorInvalidValue;
  if (place_of(from, bytes) == kPageable) {
    // The driver has read pageable memory by the time the call returns.
    submit(stream, kAllDevices, [to, staged = std::vector(source, source + bytes)] {
      std::memcpy(to, staged.data(), staged.size());
    });
  } else {
    submit(stream, kAllDevices, [=] { std::memcpy(to, from, bytes); });
  }
  return cudaSuccess;
}

}  // namespace

namespace ramet::simulator {

bool is_device_memory(cudaStream_t stream, const void* address, size_t bytes) {
  const std::scoped_lock lock(machine().mutex);
  return is_stream(stream) && place_of(address, bytes) == stream->device;
}

bool is_pinned_memory(const void* address, size_t bytes) { return place_of(address, bytes) == kPinned; }

int64_t set_free_memory(int device, int64_t bytes) {
  const std::scoped_lock lock(machine().mutex);
  Gpu& gpu = machine().gpus.at(device);
  const size_t before = gpu.total_bytes - gpu.used_bytes;
  gpu.total_bytes = gpu.used_bytes + bytes;
  return static_cast<int64_t>(before);
}

}  // namespace ramet::simulator

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return runtime_call(__func__, [&] {
    Gpu& gpu = machine().gpus[current_device()];
    if (bytes > gpu.total_bytes - gpu.used_bytes) return cudaErrorMemoryAllocation;
    *address = nullptr;
    if (bytes == 0) return cudaSuccess;
    std::byte* block = map_device_pages(current_device(), aligned(bytes));
    const MemoryAccess access(current_device());
    *address = std::memset(block, kPoison, aligned(bytes));
    allocations()[block] = {bytes, current_device()};
    gpu.used_bytes += bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaFree(void* address) {
  return runtime_call(__func__, [&] {
    if (address == nullptr) return cudaSuccess;
    auto* block = static_cast<std::byte*>(address);
    const auto found = allocations().find(block);
    if (found == allocations().end() || found->second.place == kPinned) return cudaErrorInvalidValue;
    const auto [bytes, device] = found->second;
    const cudaError_t status = finish_device(device);
    unmap_device_pages(block, aligned(bytes));
    allocations().erase(found);
    machine().gpus[device].used_bytes -= bytes;
    return status;
  });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return runtime_call(__func__, [&] {
    auto* block = static_cast<std::byte*>(std::aligned_alloc(kAlignment, aligned(bytes)));
    if (block == nullptr) return cudaErrorMemoryAllocation;
    *address = std::memset(block, kPoison, bytes);
    allocations()[block] = {bytes, kPinned};
    return cudaSuccess;
  });
}

cudaError_t cudaFreeHost(void* address) {
  return runtime_call(__func__, [&] {
    const auto found = allocations().find(static_cast<std::byte*>(address));
    if (found == allocations().end() || found->second.place != kPinned) return cudaErrorInvalidValue;
    const cudaError_t status = finish_device(current_device());
    allocations().erase(found);
    std::free(address);
    return status;
  });
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  return runtime_call(__func__, [&] {
    const Gpu& gpu = machine().gpus[current_device()];
    *available = gpu.total_bytes - gpu.used_bytes;
    *total = gpu.total_bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    if (bytes == 0) return cudaSuccess;
    const std::optional<int> destination = place_of(to, bytes);
    const std::optional<int> source = place_of(from, bytes);
    if (!destination || !source || !fits(kind, *destination, *source)) return cudaErrorInvalidValue;
    return submit_copy(to, from, bytes, stream);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t bytes,
                                cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    if (!is_device(to_device) || !is_device(from_device)) return cudaErrorInvalidDevice;
    if (bytes == 0) return cudaSuccess;
    if (place_of(to, bytes) != to_device || place_of(from, bytes) != from_device)
      return cudaErrorInvalidValue;
    return submit_copy(to, from, bytes, stream);
  });
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    if (!is_stream(stream)) return cudaErrorInvalidResourceHandle;
    if (bytes == 0) return cudaSuccess;
    if (!is_device_memory(stream, address, bytes)) return cudaErrorInvalidValue;
    submit(stream, stream->device, [=] { std::memset(address, value, bytes); });
    return cudaSuccess;
  });
}
