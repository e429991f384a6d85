#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace ramet::io {

/// The value of the first of these environment variables that has one, or else an empty string.
inline std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets variables
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

}  // namespace ramet::io
