#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace ramet::io {

/// Turns text that was saved as UTF-8, UTF-16 or Windows-1252 (which includes Latin-1) into UTF-8 with "\n"
/// line ends and no byte-order mark. Anything else is an `InputError` that starts with `name`.
class TextDecoder {
 public:
  /// `bytes` must outlive it.
  TextDecoder(std::string_view bytes, std::string name);

  const char* encoding() const { return encoding_; }
  /// Appends the next megabyte or so, in whole characters. Returns false if nothing was left.
  bool read(std::string& text);
  std::string read_all();

 private:
  const char* find_encoding() const;
  std::string convert_piece();
  [[noreturn]] void reject(std::string_view reason) const;

  std::string_view unread_;
  std::string name_;
  const char* encoding_;
  std::shared_ptr<void> converter_;
  size_t line_ = 1;
  bool after_return_ = false;
};

}  // namespace ramet::io
