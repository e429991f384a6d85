#include <fmt/format.h>
#include <ramet/io/text/json_limits.h>

#include <algorithm>

namespace ramet::io {

std::optional<std::string> exceeded_limit(std::string_view text, const JsonLimits& limits) {
  if (text.size() > limits.bytes)
    return fmt::format("it has {} bytes; the limit is {} MiB", text.size(), limits.bytes >> 20);
  size_t depth = 0;
  size_t values = 0;
  for (size_t i = 0; i < text.size(); i = end_of_json_token(text, i) + 1) {
    const bool opens = text[i] == '[' || text[i] == '{';
    if (opens && ++depth > kDeepestJson) return fmt::format("nested more than {} levels deep", kDeepestJson);
    if ((text[i] == ']' || text[i] == '}') && depth > 0) --depth;
    if ((opens || text[i] == ',') && ++values > limits.values)
      return fmt::format("it holds more than {} values, which is the limit", limits.values);
  }
  return std::nullopt;
}

size_t end_of_json_token(std::string_view text, size_t i) {
  if (text[i] == '"') {
    for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
  } else if (text[i] == '/' && i + 1 < text.size()) {
    if (text[i + 1] == '/') return std::min(text.find('\n', i), text.size());
    if (text[i + 1] == '*') return std::min(text.find("*/", i + 2), text.size()) + 1;
  }
  return i;
}

}  // namespace ramet::io
