#pragma once

// The part of CUDA C++ that our kernels use, for a plain C++ compiler, which reads this before each .cu file.
// NOLINTBEGIN(readability-identifier-naming)

// An error on any shared memory that is not extern, which would silently be a local variable here.
#define __shared__ __attribute__((weak))
#define __launch_bounds__(...)

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "grid.h"

namespace ramet::simulator {

template <class T>
const void* as_data_pointer(const T& argument) {
  if constexpr (std::is_convertible_v<T, const void*>) {
    return argument;
  } else {
    return nullptr;
  }
}

template <class... Parameters>
cudaError_t launch_kernel(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                          std::type_identity_t<Parameters>... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...), "arguments reach a GPU as plain bytes");
  const std::array<const void*, sizeof...(Parameters)> pointers = {as_data_pointer(arguments)...};
  return submit_kernel(*config, reinterpret_cast<const void*>(kernel), pointers,
                       [=] { kernel(arguments...); });
}

inline unsigned lane() { return threadIdx.x % kLanes; }

template <class T>
T shuffle(unsigned mask, T value, unsigned source, const Site& site) {
  static_assert(sizeof(T) <= sizeof(uint64_t) && std::is_trivially_copyable_v<T>);
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  std::memcpy(static_cast<void*>(&value), meet_warp(mask, bits, site) + source, sizeof(T));
  return value;
}

}  // namespace ramet::simulator

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute attribute, int value) {
  return cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), attribute, value);
}

#define cudaLaunchKernelEx ::ramet::simulator::launch_kernel
#define RAMET_CALL_SITE const std::source_location& site = std::source_location::current()

inline void __syncthreads(RAMET_CALL_SITE) { ramet::simulator::meet_block(site); }
inline void __syncwarp(unsigned mask = ~0U, RAMET_CALL_SITE) { ramet::simulator::order_warp(mask, site); }
inline void __threadfence() {}

// A `width` below 32 cuts the warp into groups. A lane whose source is out of reach keeps its own value.

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32, RAMET_CALL_SITE) {
  const unsigned group = ramet::simulator::lane() / width * width;
  return ramet::simulator::shuffle(mask, value, group + (source & (width - 1)), site);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32, RAMET_CALL_SITE) {
  const unsigned lane = ramet::simulator::lane();
  const unsigned source = lane ^ bits;
  return ramet::simulator::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane, site);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32, RAMET_CALL_SITE) {
  const unsigned lane = ramet::simulator::lane();
  return ramet::simulator::shuffle(mask, value, lane + delta <= (lane | (width - 1)) ? lane + delta : lane,
                                   site);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32, RAMET_CALL_SITE) {
  const unsigned lane = ramet::simulator::lane();
  return ramet::simulator::shuffle(mask, value, lane % width >= delta ? lane - delta : lane, site);
}

inline unsigned __ballot_sync(unsigned mask, int predicate, RAMET_CALL_SITE) {
  const uint64_t* votes = ramet::simulator::meet_warp(mask, predicate != 0 ? 1 : 0, site);
  unsigned ballot = 0;
  for (unsigned lane = 0; lane < ramet::simulator::kLanes; ++lane)
    ballot |= unsigned{votes[lane] == 1} << lane;
  return ballot;
}

inline int __popc(unsigned bits) { return std::popcount(bits); }

// Threads take turns only where they meet, so plain code is atomic.

template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, value);
}

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, *address + value);
}

template <class T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, std::min(*address, value));
}

template <class T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, std::max(*address, value));
}

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return atomicExch(address, *address == expected ? value : *address);
}

#undef RAMET_CALL_SITE
// NOLINTEND(readability-identifier-naming)
