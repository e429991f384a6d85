#pragma once

#include <ramet/core/cuda/launch.cuh>

namespace ramet::cuda {

/// The shared memory that `combined_over` needs for a block.
inline constexpr size_t kCombineBytes = kBlockSize / kWarpSize * sizeof(double);

/// Combines a value from each of `threads`, a warp or a whole block, and gives all of them the same bits.
template <class Real, class Combine>
__device__ Real combined_over(int threads, Real value, const Combine& combine) {
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xFFFFFFFFU, value, distance));
  }
  if (threads == kWarpSize) return value;

  Real* of_warps = shared_memory<Real>();
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  value = of_warps[0];
  for (int warp = 1; warp < kBlockSize / kWarpSize; ++warp) value = combine(value, of_warps[warp]);
  __syncthreads();  // The next call writes there again.
  return value;
}

}  // namespace ramet::cuda
