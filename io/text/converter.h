#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ramet::io {

/// iconv, from one encoding to UTF-8.
class Converter {
 public:
  /// A name that iconv does not know, or that asks it to lose characters, is an `InputError`.
  explicit Converter(const std::string& encoding);

  /// Takes at most `limit` bytes off the text `unread`, and keeps the state of a shift for the next call. It
  /// stops before bytes that are not in the encoding. Some bytes, such as those of a shift, give no text.
  std::string convert(std::string_view& unread, size_t limit);

 private:
  std::shared_ptr<void> descriptor_;
  bool is_stopped_ = false;
};

/// What a few bytes mean as a whole text in `encoding`, if they mean anything.
std::optional<std::string> meaning_in(const std::string& encoding, std::string_view bytes);

}  // namespace ramet::io
