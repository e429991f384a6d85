#pragma once

// Writing regular expressions in RE2's syntax.

#include <string>
#include <string_view>
#include <vector>

namespace ramet::io {

inline std::string regex_literal(std::string_view text) {
  std::string regex;
  for (const char c : text) {
    if (std::string_view(R"(\^$.|?*+()[]{}-)").find(c) != std::string_view::npos) regex += '\\';
    regex += c == '\0' ? std::string(R"(\x00)") : std::string(1, c);
  }
  return regex;
}

/// Empty if there are no `choices`.
inline std::string regex_any_of(const std::vector<std::string>& choices) {
  std::string regex;
  for (const std::string& choice : choices) regex += (regex.empty() ? "(?:" : "|") + choice;
  return regex.empty() ? regex : regex + ')';
}

}  // namespace ramet::io
