#pragma once

#include <ramet/core/dtype.h>

#include <cstdint>
#include <type_traits>

namespace ramet {

/// A bool, an integer or a real number, which remembers which of the three it is.
class Scalar {
 public:
  constexpr Scalar() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)) {
    if constexpr (std::is_floating_point_v<T>) {
      dtype_ = kFloat64;
    } else {
      integer_ = static_cast<int64_t>(value);
      dtype_ = std::is_same_v<T, bool> ? kBool : kInt64;
    }
  }

  /// `kBool`, `kInt64` or `kFloat64`.
  constexpr DType dtype() const { return dtype_; }

  template <class T>
  constexpr T to() const {
    if constexpr (std::is_integral_v<T>) {
      return dtype_ == kFloat64 ? static_cast<T>(real_) : static_cast<T>(integer_);
    } else if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(real_);
    } else {
      return T(static_cast<float>(real_));
    }
  }

 private:
  double real_ = 0;
  int64_t integer_ = 0;
  DType dtype_ = kInt64;
};

}  // namespace ramet
