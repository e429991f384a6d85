#pragma once

// For kernels in which a block of any number of warps works on one row at a time.

#include <ramet/core/cuda/lanes.cuh>

/// Before a loop whose unrolling would only cost registers.
#ifdef __CUDACC__
#define RAMET_KEEP_ROLLED _Pragma("unroll 1")
#else
#define RAMET_KEEP_ROLLED
#endif

namespace ramet::cuda {

inline constexpr int kMaxBlockSize = 1024;

/// The whole warps, up to `most` threads, that cover a row with `share` columns for each thread.
inline int threads_for_row(int64_t columns, int64_t share, int most) {
  return static_cast<int>(std::min<int64_t>(ceil_div(columns, share * kWarpSize) * kWarpSize, most));
}

/// Combines up to two values from each thread of the block, and gives all threads the same bits. It takes the
/// first `kSharedBytes` of shared memory. All threads must make the same calls, and each call is a barrier.
class BlockCombiner {
 public:
  static constexpr int kSlots = 2 * kMaxBlockSize / kWarpSize;
  static constexpr size_t kSharedBytes = sizeof(double) * 2 * kSlots;

  template <class Real, int K, class Combine>
  __device__ Lanes<Real, K> operator()(Lanes<Real, K> values, const Combine& combine) {
    static_assert(K <= 2);
    RAMET_UNROLL for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      RAMET_UNROLL for (int k = 0; k < K; ++k) {
        values[k] = combine(values[k], __shfl_xor_sync(0xFFFFFFFFU, values[k], distance));
      }
    }
    if (blockDim.x == kWarpSize) {
      __syncwarp();  // Callers count on a barrier, and a shuffle does not order memory.
      return values;
    }

    // Calls take two halves in turn, so one barrier also protects what the call before is still reading.
    half_ ^= kSlots;
    Real* of_warps = shared_memory<Real>() + half_;
    if (threadIdx.x % kWarpSize == 0) store(of_warps + threadIdx.x / kWarpSize * K, values);
    __syncthreads();
    values = load<K>(of_warps);
    RAMET_KEEP_ROLLED for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) {
      const Lanes<Real, K> next = load<K>(of_warps + warp * K);
      RAMET_UNROLL for (int k = 0; k < K; ++k) values[k] = combine(values[k], next[k]);
    }
    return values;
  }

  template <class Real, int K>
  __device__ Lanes<Real, K> sums(Lanes<Real, K> values) {
    return (*this)(values, [](Real a, Real b) { return a + b; });
  }
  template <class Real>
  __device__ Real sum(Real value) {
    return sums(Lanes<Real, 1>(value))[0];
  }

 private:
  int half_ = 0;
};

template <class Real>
__device__ Lanes<Real, 2> pair_of(Real first, Real second) {
  return Lanes<Real, 2>::from([&](int k) { return k == 0 ? first : second; });
}

}  // namespace ramet::cuda
