#pragma once

#include <ramet/core/kernels/convert.h>
#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/kernels/philox.h>

#include <numbers>

namespace ramet {

/// One draw. Element `i` of the tensor takes word `(offset + i) % 4` of the block with counter `(offset + i)
/// / 4`.
struct RandomStream {
  uint64_t key = 0;
  uint64_t offset = 0;
  /// In a CUDA graph, whose arguments are frozen: where on the GPU each step's key will be.
  const uint64_t* key_address = nullptr;

  RAMET_INLINE uint64_t current_key() const { return key_address != nullptr ? *key_address : key; }

  /// The stream for the next draw on this thread. A draw on `meta` uses none up.
  static RandomStream next(const Tensor& out);
  static RandomStream next(const Dims& sizes, Device device);
};

namespace kernels {

struct Distribution {
  enum class Kind : uint8_t { Uniform, Normal, Integer };

  Kind kind;
  Scalar first;   // The low end, or the mean.
  Scalar second;  // The high end, or the standard deviation.
};

/// In [0, 1), with as many bits as `Real` keeps.
template <class Real>
RAMET_INLINE Real unit_interval(uint32_t word) {
  if constexpr (std::is_same_v<Real, float>) {
    return static_cast<float>(word >> 8) * 0x1p-24F;
  } else {
    return static_cast<double>(word) * 0x1p-32;
  }
}

/// In [low, high), also after rounding to `T`.
template <class T, class Real>
RAMET_INLINE T uniform_between(Real low, Real high, uint32_t word) {
  const T value = convert<T>(low + (high - low) * unit_interval<Real>(word));
  return convert<Real>(value) < high ? value : convert<T>(low);
}

/// Box-Muller: each pair of words gives two values.
template <class Real>
RAMET_INLINE Real standard_normal(const PhiloxBlock& block, int lane) {
  const Real above_zero = (static_cast<Real>(block.words[lane & 2]) + Real(0.5)) * Real(0x1p-32);
  const Real angle = Real(2 * std::numbers::pi) * unit_interval<Real>(block.words[lane | 1]);
  return std::sqrt(Real(-2) * std::log(above_zero)) * ((lane & 1) == 0 ? std::cos(angle) : std::sin(angle));
}

/// In [0, range). It takes 64 bits, so that the bias stays below range / 2^64.
RAMET_INLINE uint64_t integer_below(uint64_t key, uint64_t index, uint64_t range) {
  const PhiloxBlock block = philox(key, index);
  return ((uint64_t{block.words[1]} << 32) | block.words[0]) % range;
}

/// Dropout keeps an element whose word is at least this.
inline uint64_t drop_threshold(double p) { return static_cast<uint64_t>(p * 0x1p32); }

// All tensors are contiguous.

inline constinit Kernel<void(const Tensor& out, RandomStream stream, const Distribution& distribution)>
    random{"random"};

/// Also its own backward: the same stream gives the same mask. If the int64 `places` are defined, `x` has a
/// row for each, which draws what that row of a larger tensor would.
inline constinit Kernel<void(const Tensor& out, const Tensor& x, RandomStream stream, double p,
                             const Tensor& places)>
    dropout{"dropout"};

}  // namespace kernels
}  // namespace ramet
