#pragma once

#include <ramet/data/jinja/value.h>

namespace ramet::data::jinja {

struct Token {
  enum class Kind : uint8_t { Text, BeginOutput, BeginTag, End, Name, Constant, Operator, EndOfFile };

  Kind kind;
  int line;
  /// As it is written, unless it is a constant or a text.
  std::string spelling = {};
  Value value = {};
};

/// Applies `trim_blocks` and `lstrip_blocks`, and drops comments. The last token is `EndOfFile`. `line`
/// follows the reading, so that it tells the place of an `InputError`.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace ramet::data::jinja
