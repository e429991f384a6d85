#pragma once

// Memory is only kept busy by a thread that asks for several pieces before it uses the first.

#include <ramet/core/cuda/lanes.cuh>

#include <bit>

namespace ramet::cuda {

/// `N` elements that have been asked for. They stay packed in their registers, so nothing waits for them
/// before `lanes()`.
template <class T, int N>
struct Fetched {
  using Word = std::conditional_t<sizeof(T) < sizeof(uint32_t) && N % 4 == 0, uint32_t, T>;

  Stored<Word, sizeof(T) * N / sizeof(Word)> words;

  template <class V = ComputeType<T>>
  __device__ Lanes<V, N> lanes() const {
    if constexpr (std::is_same_v<T, BFloat16> && std::is_same_v<Word, uint32_t>) {
      return Lanes<V, N>::from([&](int k) {
        const uint32_t pair = words.elements[k / 2];
        return std::bit_cast<float>(k % 2 == 0 ? pair << 16 : pair & 0xFFFF0000U);
      });
    } else {
      const auto stored = std::bit_cast<Stored<T, N>>(words);
      return Lanes<V, N>::from([&](int k) { return kernels::convert<V>(stored.elements[k]); });
    }
  }
};

template <int N, class T>
__device__ Fetched<T, N> fetch(const T* from) {
  return *reinterpret_cast<const Fetched<T, N>*>(from);
}

/// `lanes` rounded to `T`.
template <class T, class V, int N>
__device__ Fetched<T, N> packed(const Lanes<V, N>& lanes) {
  Stored<T, N> stored;
  store(stored.elements.data(), lanes);
  return std::bit_cast<Fetched<T, N>>(stored);
}

/// `store` to global memory, for where nvcc would break that up into one access for each element.
template <class T, class V, int N>
__device__ void store_at_once(T* to, const Lanes<V, N>& lanes) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) * N == sizeof(uint4)) {
    __stwb(reinterpret_cast<uint4*>(to), std::bit_cast<uint4>(packed<T>(lanes)));
  } else {
    store(to, lanes);
  }
#else
  store(to, lanes);
#endif
}

}  // namespace ramet::cuda
