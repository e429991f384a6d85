#pragma once

// The arithmetic that functors are written in, for plain numbers. A back end that computes on SIMD packs
// provides the same names for its pack type.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

/// Marks code that all back ends share. It must be inlined to take on its caller's instruction set.
#ifdef __CUDACC__
#define RAMET_INLINE __host__ __device__ __forceinline__
#else
#define RAMET_INLINE __attribute__((always_inline)) inline
#endif

namespace ramet::functors {

using std::abs;
using std::ceil;
using std::cos;
using std::erf;
using std::exp;
using std::expm1;
using std::floor;
using std::fmod;
using std::log;
using std::log1p;
using std::pow;
using std::rint;
using std::sin;
using std::sqrt;
using std::tanh;

template <class T>
concept Number = std::is_arithmetic_v<T>;

template <Number T>
RAMET_INLINE T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

template <Number T>
RAMET_INLINE bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(x);
  } else {
    return false;
  }
}

/// The larger of the two; NaN if either is.
template <class V>
RAMET_INLINE V larger(const V& a, const V& b) {
  return select(a > b || is_nan(a), a, b);
}

template <class V>
RAMET_INLINE V smaller(const V& a, const V& b) {
  return select(a < b || is_nan(a), a, b);
}

template <class V>
RAMET_INLINE V signum(const V& x) {
  return select(x > V(0), V(1), select(x < V(0), V(-1), V(0)));
}

template <class V>
RAMET_INLINE V logistic(const V& x) {
  return V(1) / (V(1) + exp(-x));
}

/// log(1 + exp(x)), without overflow.
template <class V>
RAMET_INLINE V log1p_exp(const V& x) {
  return larger(x, V(0)) + log1p(exp(-abs(x)));
}

}  // namespace ramet::functors
