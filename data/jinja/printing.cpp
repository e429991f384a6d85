#include <ramet/core/check.h>
#include <ramet/data/jinja/budget.h>
#include <ramet/data/jinja/printing.h>
#include <ramet/io/text/characters.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <cmath>

namespace ramet::data::jinja {
namespace {

std::string real_text(const Value& value) {
  if (!value.digits().empty()) return std::string(value.digits());
  if (std::isnan(value.number())) return "nan";
  const std::string text = fmt::to_string(value.number());
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

/// `escape` gives the spelling of a character, or nothing for one that stands for itself.
template <class Escape>
void quote(const Text& text, std::string_view mark, Text& out, const Escape& escape) {
  out.append(mark);
  std::string_view rest = text.view();
  for (size_t at = 0; at < rest.size();) {
    const std::string_view character = rest.substr(at, io::first_character(rest.substr(at)).size);
    at += character.size();
    const std::string spelling = escape(io::code_point(character));
    if (spelling.empty()) continue;
    out.append(text, rest.substr(0, at - character.size())).append(spelling, text.origin_of(character));
    rest.remove_prefix(at);
    at = 0;
  }
  out.append(text, rest).append(mark);
}

/// The escapes that Python and JSON share.
std::string short_escape(char32_t code, char mark) {
  if (code == '\\' || code == static_cast<char32_t>(mark)) return {'\\', static_cast<char>(code)};
  return code == '\n' ? "\\n" : code == '\r' ? "\\r" : code == '\t' ? "\\t" : "";
}

void represent_string(const Text& text, Text& out) {
  const auto has = [&](char mark) { return text.view().find(mark) != std::string_view::npos; };
  const std::string_view mark = has('\'') && !has('"') ? "\"" : "'";
  quote(text, mark, out, [&](uint32_t code) {
    std::string spelling = short_escape(code, mark[0]);
    if (!spelling.empty() || io::is_visible(code)) return spelling;
    return code < 0x100     ? fmt::format("\\x{:02x}", code)
           : code < 0x10000 ? fmt::format("\\u{:04x}", code)
                            : fmt::format("\\U{:08x}", code);
  });
}

/// Python's `repr`.
void represent(const Value& value, Text& out) {
  if (value.is_string()) return represent_string(value.text(), out);
  if (!value.is_defined()) {
    out.append("Undefined");
  } else if (value.is_list()) {
    const bool is_tuple = value.kind() == ValueKind::Tuple;
    out.append(is_tuple ? "(" : "[");
    for (size_t i = 0; i < value.elements().size(); ++i)
      represent(value.elements()[i], out.append(i ? ", " : ""));
    out.append(!is_tuple ? "]" : value.length() == 1 ? ",)" : ")");
  } else if (value.is_dict()) {
    out.append("{");
    for (size_t i = 0; const auto& [key, member] : value.members()) {
      represent(key, out.append(i++ ? ", " : ""));
      represent(member, out.append(": "));
    }
    out.append("}");
  } else {
    print(value, out);
  }
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value, int depth) {
    if (value.is_string()) return write_string(value.text());
    if (value.is_dict()) return write_dict(value.members(), depth);
    if (!value.is_list()) {
      out_.append(plain_text(value));
      return;
    }
    write_items("[", "]", value.elements(), depth, [&](const Value& element) { write(element, depth + 1); });
  }

 private:
  static std::string plain_text(const Value& value) {
    if (value.is_none()) return "null";
    if (value.kind() == ValueKind::Bool) return value.is_true() ? "true" : "false";
    if (value.is_integer()) return fmt::to_string(value.integer());
    if (!value.is_number()) fail<InputError>("JSON has no form for {}", value.description());
    if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
    return std::isnan(value.number()) ? "NaN" : real_text(value);
  }

  void write_string(const Text& text) {
    quote(text, "\"", out_, [&](uint32_t code) -> std::string {
      if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
      std::string spelling = short_escape(code, '"');
      if (!spelling.empty() || (code >= ' ' && (code < 0x7F || !style_.ensure_ascii))) return spelling;
      if (code < 0x10000) return fmt::format("\\u{:04x}", code);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
    });
  }

  void write_dict(Members members, int depth) {
    if (style_.sort_keys) std::ranges::stable_sort(members, is_less, &Members::value_type::first);
    write_items("{", "}", members, depth, [&](const auto& member) {
      const Value& key = member.first;
      write_string(key.is_string() ? key.text() : Text(plain_text(key)));
      out_.append(style_.key_separator);
      write(member.second, depth + 1);
    });
  }

  template <class Items, class Write>
  void write_items(const char* open, const char* close, const Items& items, int depth,
                   const Write& write_item) {
    out_.append(open);
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0) out_.append(style_.item_separator);
      start_line(depth + 1);
      write_item(items[i]);
    }
    if (!items.empty()) start_line(depth);
    out_.append(close);
  }

  void start_line(int depth) {
    if (!style_.indent) return;
    out_.append("\n");
    for (int level = 0; level < depth; ++level) out_.append(*style_.indent);
  }

  const JsonStyle& style_;
  Text& out_;
};

}  // namespace

void print(const Value& value, Text& out) {
  switch (value.kind()) {
    case ValueKind::Undefined: return;
    case ValueKind::None: out.append("None"); return;
    case ValueKind::Bool: out.append(value.is_true() ? "True" : "False"); return;
    case ValueKind::Integer: out.append(fmt::to_string(value.integer())); return;
    case ValueKind::Real: out.append(real_text(value)); return;
    case ValueKind::String: out.append(value.text()); return;
    case ValueKind::List:
    case ValueKind::Tuple:
    case ValueKind::Dict: return represent(value, out);
    default: fail<InputError>("printing {} is not supported", value.description());
  }
}

Text to_text(const Value& value) {
  Text text;
  print(value, text);
  return text;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text text;
  JsonWriter(style, text).write(value, 0);
  return text;
}

}  // namespace ramet::data::jinja
