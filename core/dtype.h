#pragma once

#include <ramet/core/half.h>

#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace ramet {

/// Element types. A new one goes last, and nothing depends on their order.
enum class DType : uint8_t { Bool, UInt8, Int32, Int64, Float16, BFloat16, Float32, Float64 };

inline constexpr DType kBool = DType::Bool;
inline constexpr DType kUInt8 = DType::UInt8;
inline constexpr DType kInt32 = DType::Int32;
inline constexpr DType kInt64 = DType::Int64;
inline constexpr DType kFloat16 = DType::Float16;
inline constexpr DType kBFloat16 = DType::BFloat16;
inline constexpr DType kFloat32 = DType::Float32;
inline constexpr DType kFloat64 = DType::Float64;

constexpr int64_t element_size(DType dtype) {
  switch (dtype) {
    case kBool:
    case kUInt8: return 1;
    case kFloat16:
    case kBFloat16: return 2;
    case kInt32:
    case kFloat32: return 4;
    default: return 8;
  }
}

constexpr bool is_floating_point(DType dtype) {
  return dtype == kFloat16 || dtype == kBFloat16 || dtype == kFloat32 || dtype == kFloat64;
}

/// The type of a result computed from both, by PyTorch's rules.
constexpr DType promote_types(DType a, DType b) {
  if (a == b || b == kBool) return a;
  if (a == kBool) return b;
  if (is_floating_point(a) != is_floating_point(b)) return is_floating_point(a) ? a : b;
  if (element_size(a) == element_size(b)) return kFloat32;  // Neither 16-bit type holds the other.
  return element_size(a) > element_size(b) ? a : b;
}

/// PyTorch's spelling: "float32", "bfloat16", "int64", "bool", ...
std::string_view dtype_name(DType dtype);
/// The inverse of `dtype_name`.
DType parse_dtype(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// The dtype whose elements are `T`s.
template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return kBool;
  } else if constexpr (std::is_same_v<U, uint8_t>) {
    return kUInt8;
  } else if constexpr (std::is_same_v<U, int32_t>) {
    return kInt32;
  } else if constexpr (std::is_same_v<U, int64_t>) {
    return kInt64;
  } else if constexpr (std::is_same_v<U, Float16>) {
    return kFloat16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return kBFloat16;
  } else if constexpr (std::is_same_v<U, float>) {
    return kFloat32;
  } else {
    static_assert(std::is_same_v<U, double>, "not the element type of any dtype");
    return kFloat64;
  }
}

}  // namespace ramet
