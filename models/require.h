#pragma once

#include <fmt/format.h>
#include <ramet/core/error.h>

namespace ramet::models {

/// Throws an `Error` unless `condition` holds.
template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace ramet::models
