#pragma once

// A parsed JSON value takes a hundred times its text, so limits are checked on the text.

#include <optional>
#include <string>
#include <string_view>

namespace ramet::io {

inline constexpr size_t kDeepestJson = 100;

struct JsonLimits {
  size_t bytes;
  size_t values;
};

/// The limit that `text` is past, as a message. It allocates nothing else, and takes malformed text too.
std::optional<std::string> exceeded_limit(std::string_view text, const JsonLimits& limits);

/// The last position of the string or comment that starts at `i`; `i` itself if none does.
size_t end_of_json_token(std::string_view text, size_t i);

}  // namespace ramet::io
