#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ramet/core/device.h>
#include <ramet/core/dims.h>
#include <ramet/core/dtype.h>
#include <ramet/core/error.h>

#include <string>
#include <typeinfo>

namespace ramet {

/// It is out of line, since every source would otherwise compile fmt's padding and escaping again.
struct TextFormatter : fmt::formatter<std::string_view> {
  fmt::appender format(Device device, fmt::format_context& context) const;
  fmt::appender format(const Dims& dims, fmt::format_context& context) const;
  fmt::appender format(DType dtype, fmt::format_context& context) const;
};

/// Throws an `E` with a formatted message.
template <class E = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(fmt::format(format, std::forward<Args>(args)...));
}

/// A class's name as its source spells it, for messages.
std::string class_name(const std::type_info& type);

}  // namespace ramet

template <>
struct fmt::is_range<ramet::Dims, char> : std::false_type {};
template <>
struct fmt::formatter<ramet::Dims> : ramet::TextFormatter {};
template <>
struct fmt::formatter<ramet::Device> : ramet::TextFormatter {};
template <>
struct fmt::formatter<ramet::DType> : ramet::TextFormatter {};

/// Throws an `Error` unless the condition holds. The message's arguments are evaluated only on failure.
#define RAMET_CHECK(condition, ...) \
  do {                              \
    if (!(condition)) [[unlikely]]  \
      ::ramet::fail(__VA_ARGS__);   \
  } while (false)
