#pragma once

// For a fused kernel that gives the bits of the separate ops.

#include <ramet/core/cuda/lanes.cuh>

namespace ramet::cuda {

/// `x` as it would come back from a tensor of `T`.
template <class T, class V, int N>
__device__ Lanes<V, N> rounded_to(const Lanes<V, N>& x) {
  return Lanes<V, N>::from([&](int k) { return kernels::convert<V>(kernels::convert<T>(x[k])); });
}

}  // namespace ramet::cuda
