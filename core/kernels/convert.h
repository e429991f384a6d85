#pragma once

#include <ramet/core/half.h>
#include <ramet/core/kernels/math.h>

namespace ramet::kernels {

/// One element as another type. A real number too large for an integer, or NaN, gives the lowest int64, as
/// x86 does.
template <class To, class From>
RAMET_INLINE To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    return static_cast<To>(std::abs(value) < From(0x1p63) ? static_cast<int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace ramet::kernels
