#pragma once

#include <ramet/io/text/converter.h>

#include <string>
#include <string_view>

namespace ramet::io {

/// Turns text that was saved as UTF-8, UTF-16 or Windows-1252 (which includes Latin-1), or in a stated
/// encoding, into UTF-8 with "\n" line ends and no byte-order mark. Anything else is an `InputError` that
/// starts with `name`.
class TextDecoder {
 public:
  /// `bytes` must outlive it.
  TextDecoder(std::string_view bytes, std::string name);
  /// For a file whose reader has the option `encoding`, which errors then name. `stated` is its value: a name
  /// for iconv, or empty.
  TextDecoder(std::string_view bytes, std::string name, const std::string& stated);

  const std::string& encoding() const { return encoding_; }
  /// Appends the next megabyte or so, in whole characters. Returns false if nothing was left.
  bool read(std::string& text);
  std::string read_all();

 private:
  const char* find_encoding() const;
  void check_mark() const;
  std::string convert_piece();
  [[noreturn]] void reject(std::string_view reason) const;
  [[noreturn]] void reject_line(std::string_view content) const;

  std::string_view unread_;
  std::string name_;
  bool has_option_ = true;
  bool is_stated_;
  std::string encoding_;
  Converter converter_;
  size_t line_ = 1;
  bool at_start_ = true;
  bool after_return_ = false;
};

}  // namespace ramet::io
