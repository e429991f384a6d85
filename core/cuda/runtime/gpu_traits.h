#pragma once

#include <ramet/core/cuda/runtime/queue.h>

#include <bit>

namespace ramet::cuda {

/// What the choice of a path may depend on. It is the same for all GPUs of one kind.
struct GpuTraits {
  static const GpuTraits& of(Device device) { return Queue::of(device).resource<GpuTraits>(); }
  explicit GpuTraits(Queue& queue) {
    cudaDeviceProp properties{};
    RAMET_CUDA(cudaGetDeviceProperties, &properties, queue.device().index());
    architecture = 10 * properties.major + properties.minor;
    memory_bytes = static_cast<int64_t>(std::bit_floor(properties.totalGlobalMem));
  }

  /// Ampere brought tensor cores for bfloat16 and TF32, and flash attention.
  bool is_ampere_or_later() const { return architecture >= 80; }

  int architecture;      // The compute capability, such as 90 for 9.0.
  int64_t memory_bytes;  // Rounded down to a power of two, since drivers keep different amounts back.
};

}  // namespace ramet::cuda
