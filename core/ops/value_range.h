#pragma once

#include <ramet/core/check.h>
#include <ramet/core/scalar.h>

#include <utility>

namespace ramet {

/// The lowest and the highest value of an integer dtype or bool.
constexpr std::pair<int64_t, int64_t> integer_range(DType dtype) {
  switch (dtype) {
    case kBool: return {0, 1};
    case kUInt8: return {0, UINT8_MAX};
    case kInt32: return {INT32_MIN, INT32_MAX};
    default: return {INT64_MIN, INT64_MAX};
  }
}

/// Fails if storing `value` in an integer dtype would wrap it around. As in PyTorch, uint8 takes a negative
/// integer for its two's complement, so that -1 sets all bits.
inline void check_fits(std::string_view op, Scalar value, DType dtype) {
  if (is_floating_point(dtype) || dtype == kBool) return;
  const auto [lowest, highest] = integer_range(dtype);
  if (value.dtype() == kFloat64) {
    const auto real = value.to<double>();
    RAMET_CHECK(real >= static_cast<double>(lowest) && real <= static_cast<double>(highest) && real < 0x1p63,
                "{}: {} does not fit in {}", op, real, dtype);
  } else {
    const auto integer = value.to<int64_t>();
    RAMET_CHECK(integer >= (dtype == kUInt8 ? -highest : lowest) && integer <= highest,
                "{}: {} does not fit in {}", op, integer, dtype);
  }
}

}  // namespace ramet
