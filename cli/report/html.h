#pragma once

#include <fmt/format.h>
#include <ramet/io/text/unicode.h>

#include <string>

namespace ramet::cli {

/// A piece of a page. Markup comes only from string literals; any other string that enters is escaped, so a
/// user's text cannot become markup.
class Html {
 public:
  Html() = default;
  /// `format` is markup. Of the arguments, an `Html` goes in as it is and a string as text.
  template <class... Args>
  explicit Html(fmt::format_string<const Args&...> format, const Args&... args)
      : markup_(fill(format.get(), safe(args)...)) {}

  template <class... Args>
  void add(fmt::format_string<const Args&...> format, const Args&... args) {
    markup_ += fill(format.get(), safe(args)...);
  }
  /// For markup with braces of its own, such as a style sheet.
  template <size_t N>
  static Html literal(const char (&markup)[N]) {
    Html html;
    html.markup_ = markup;
    return html;
  }

  bool empty() const { return markup_.empty(); }
  const std::string& str() const { return markup_; }
  friend std::string_view format_as(const Html& html) { return html.markup_; }

 private:
  template <class... Args>
  static std::string fill(fmt::string_view format, const Args&... args) {
    return fmt::vformat(format, fmt::make_format_args(args...));
  }

  template <class T>
  static auto safe(const T& value) {
    if constexpr (std::is_same_v<T, Html>) {
      return std::string_view(value.markup_);
    } else if constexpr (std::is_arithmetic_v<T>) {
      return value;
    } else {
      return escaped(value);
    }
  }

  static std::string escaped(std::string_view text) {
    std::string markup;
    for (const char byte : io::to_valid_utf8(text)) {
      if (std::string_view("&<>\"'").find(byte) != std::string_view::npos) {
        markup += fmt::format("&#{};", static_cast<int>(byte));
      } else if (static_cast<unsigned char>(byte) < ' ' && byte != '\n' && byte != '\t') {
        markup += "\uFFFD";
      } else {
        markup += byte;
      }
    }
    return markup;
  }

  std::string markup_;
};

}  // namespace ramet::cli
