#pragma once

#include <ramet/data/jinja/value.h>

namespace ramet::data::jinja {

/// Appends what Python's `str` gives. An undefined value gives nothing.
void print(const Value& value, Text& out);
Text to_text(const Value& value);

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string> indent = {};
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
};
Text to_json(const Value& value, const JsonStyle& style = {});

}  // namespace ramet::data::jinja
