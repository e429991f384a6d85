#pragma once

#include <ramet/core/cuda/runtime/queue.h>

#include <algorithm>

namespace ramet::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kBlockSize = 256;

__host__ __device__ constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Grids and blocks have one dimension.
struct LaunchShape {
  int64_t blocks;
  int threads = kBlockSize;
  size_t shared_bytes = 0;
};

/// For a kernel that loops over its items with the stride of the grid: enough blocks to fill the GPU, and no
/// more.
inline int64_t blocks_for(const Queue& queue, int64_t items, int64_t items_per_block = kBlockSize) {
  constexpr int64_t kBlocksPerMultiprocessor = 32;
  return std::min(ceil_div(items, items_per_block), queue.multiprocessors() * kBlocksPerMultiprocessor);
}

/// Every kernel starts here. An empty grid, which CUDA refuses, does nothing.
template <class... Parameters, class... Arguments>
void launch(Queue& queue, void (*kernel)(Parameters...), LaunchShape shape, const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= 4000, "the arguments of a kernel must fit into 4 KiB");
  if (shape.blocks == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(shape.blocks));
  config.blockDim = dim3(static_cast<unsigned>(shape.threads));
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = queue.stream();
  RAMET_CUDA(cudaLaunchKernelEx, &config, kernel, arguments...);
  queue.submitted();
}

/// Calls `body(item)` for this thread's share of [0, count).
template <class Body>
__device__ void for_each_item(int64_t count, const Body& body) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < count; item += stride)
    body(item);
}

/// The block's `LaunchShape::shared_bytes`. No kernel declares shared memory in any other way.
template <class T>
__device__ T* shared_memory() {
  extern __shared__ __align__(16) unsigned char block_memory[];  // NOLINT(modernize-avoid-c-arrays)
  return reinterpret_cast<T*>(block_memory);
}

}  // namespace ramet::cuda
