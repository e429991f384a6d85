#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ramet/core/device.h>
#include <ramet/core/dims.h>
#include <ramet/core/dtype.h>
#include <ramet/core/error.h>

#include <string>
#include <typeinfo>

// `Dims` is written by `format_as`, and not as a range.
template <>
struct fmt::is_range<ramet::Dims, char> : std::false_type {};

namespace ramet {

inline std::string format_as(Device device) { return device.str(); }
inline std::string format_as(const Dims& dims) { return dims.str(); }
inline std::string_view format_as(DType dtype) { return dtype_name(dtype); }

/// Throws an `E` with a formatted message.
template <class E = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(fmt::format(format, std::forward<Args>(args)...));
}

/// A class's name as its source spells it, for messages.
std::string class_name(const std::type_info& type);

}  // namespace ramet

/// Throws an `Error` unless the condition holds. The message's arguments are evaluated only on failure.
#define RAMET_CHECK(condition, ...) \
  do {                              \
    if (!(condition)) [[unlikely]]  \
      ::ramet::fail(__VA_ARGS__);   \
  } while (false)
