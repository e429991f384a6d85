#pragma once

#include <ramet/core/check.h>

#include <type_traits>

namespace ramet {

/// The type that arithmetic on elements of type `T` is carried out in.
template <class T>
using ComputeType = std::conditional_t<std::is_integral_v<T>, int64_t,
                                       std::conditional_t<std::is_same_v<T, double>, double, float>>;

/// Calls `body.template operator()<T>()` with the element type of a floating dtype: pass `[&]<class T> { ...
/// }`.
template <class Body>
void visit_floating(DType dtype, const Body& body) {
  switch (dtype) {
    case kFloat16: return body.template operator()<Float16>();
    case kBFloat16: return body.template operator()<BFloat16>();
    case kFloat32: return body.template operator()<float>();
    case kFloat64: return body.template operator()<double>();
    default: fail("a kernel for floating-point tensors was given {}", dtype);
  }
}

/// The same for any dtype.
template <class Body>
void visit_dtype(DType dtype, const Body& body) {
  switch (dtype) {
    case kBool: return body.template operator()<bool>();
    case kUInt8: return body.template operator()<uint8_t>();
    case kInt32: return body.template operator()<int32_t>();
    case kInt64: return body.template operator()<int64_t>();
    default: return visit_floating(dtype, body);
  }
}

/// The same for the three compute dtypes.
template <class Body>
void visit_compute(DType dtype, const Body& body) {
  switch (dtype) {
    case kInt64: return body.template operator()<int64_t>();
    case kFloat32: return body.template operator()<float>();
    case kFloat64: return body.template operator()<double>();
    default: fail("{} is not a compute dtype", dtype);
  }
}

/// The same with an unsigned integer of the dtype's size, for code that only moves elements.
template <class Body>
void visit_bits(DType dtype, const Body& body) {
  switch (element_size(dtype)) {
    case 1: return body.template operator()<uint8_t>();
    case 2: return body.template operator()<uint16_t>();
    case 4: return body.template operator()<uint32_t>();
    default: return body.template operator()<uint64_t>();
  }
}

}  // namespace ramet
