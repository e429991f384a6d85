#pragma once

// A thread's neighbouring elements, which it reads and writes in one access of 16 bytes.

#include <ramet/core/kernels/convert.h>
#include <ramet/core/visit_dtype.h>
#include <ramet/core/cuda/launch.cuh>

/// Before a loop over lanes, which stay in registers only if it is unrolled.
#ifdef __CUDACC__
#define RAMET_UNROLL _Pragma("unroll")
#else
#define RAMET_UNROLL
#endif

namespace ramet::cuda {

inline constexpr size_t kAccessBytes = 16;

inline bool is_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kAccessBytes == 0;
}

/// `N` values of a compute type, with arithmetic lane by lane. A number stands for itself in every lane.
template <class V, int N>
struct Lanes {
  std::array<V, N> values;

  Lanes() = default;
  __device__ Lanes(V value) { RAMET_UNROLL for (int k = 0; k < N; ++k) values[k] = value; }
  /// Lane `k` is `function(k)`.
  template <class Function>
  __device__ static Lanes from(const Function& function) {
    Lanes result;
    RAMET_UNROLL for (int k = 0; k < N; ++k) result[k] = function(k);
    return result;
  }

  __device__ V& operator[](int k) { return values[k]; }
  __device__ const V& operator[](int k) const { return values[k]; }

  __device__ V sum() const {
    V total = values[0];
    RAMET_UNROLL for (int k = 1; k < N; ++k) total += values[k];
    return total;
  }
  __device__ Lanes exp() const {
    return from([&](int k) { return std::exp(values[k]); });
  }
  __device__ friend Lanes operator+(const Lanes& a, const Lanes& b) {
    return from([&](int k) { return a[k] + b[k]; });
  }
  __device__ friend Lanes operator-(const Lanes& a, const Lanes& b) {
    return from([&](int k) { return a[k] - b[k]; });
  }
  __device__ friend Lanes operator*(const Lanes& a, const Lanes& b) {
    return from([&](int k) { return a[k] * b[k]; });
  }
  __device__ friend Lanes operator/(const Lanes& a, const Lanes& b) {
    return from([&](int k) { return a[k] / b[k]; });
  }
  __device__ void operator+=(const Lanes& other) { *this = *this + other; }
};

/// `N` elements as they lie in memory.
template <class T, int N>
struct alignas(std::min(sizeof(T) * N, size_t{kAccessBytes})) Stored {
  std::array<T, N> elements;
};

template <int N, class T, class V = ComputeType<T>>
__device__ Lanes<V, N> load(const T* from) {
  const Stored<T, N> stored = *reinterpret_cast<const Stored<T, N>*>(from);
  return Lanes<V, N>::from([&](int k) { return kernels::convert<V>(stored.elements[k]); });
}

/// Two neighbouring bfloat16 elements. Since Ampere, that takes one instruction.
__device__ inline uint32_t rounded_pair(float first, float second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
#else
  return BFloat16(first).bits | (uint32_t{BFloat16(second).bits} << 16);
#endif
}

template <class T, class V, int N>
__device__ void store(T* to, const Lanes<V, N>& lanes) {
  if constexpr (std::is_same_v<T, BFloat16> && std::is_same_v<V, float> && N % 2 == 0) {
    Stored<uint32_t, N / 2> pairs;
    RAMET_UNROLL for (int k = 0; k < N; k += 2) pairs.elements[k / 2] = rounded_pair(lanes[k], lanes[k + 1]);
#ifdef __CUDA_ARCH__
    // After a cast back to elements, nvcc would store them one by one.
    *reinterpret_cast<decltype(pairs)*>(to) = pairs;
#else
    *reinterpret_cast<Stored<T, N>*>(to) = std::bit_cast<Stored<T, N>>(pairs);
#endif
  } else {
    Stored<T, N> stored;
    RAMET_UNROLL for (int k = 0; k < N; ++k) stored.elements[k] = kernels::convert<T>(lanes[k]);
    *reinterpret_cast<Stored<T, N>*>(to) = stored;
  }
}

/// Calls `body.template operator()<T, N>()` with the element type of a floating dtype and the number of
/// lanes. That is 1 unless the dtype is one that models train in, `run` is a multiple of it, and every
/// defined tensor is aligned.
template <class Body>
void visit_lanes(DType dtype, int64_t run, std::initializer_list<Tensor> tensors, const Body& body) {
  const bool aligned = std::ranges::all_of(
      tensors, [](const Tensor& tensor) { return !tensor.defined() || is_aligned(tensor.data_ptr()); });
  if (aligned && dtype == kFloat32 && run % 4 == 0) return body.template operator()<float, 4>();
  if (aligned && dtype == kBFloat16 && run % 8 == 0) return body.template operator()<BFloat16, 8>();
  visit_floating(dtype, [&]<class T> { body.template operator()<T, 1>(); });
}

}  // namespace ramet::cuda
