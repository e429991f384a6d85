#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ramet::io {

/// The start of some bytes, read as UTF-8.
struct Utf8Character {
  enum class Status : uint8_t { Whole, CutOff, Invalid };
  Status status;
  size_t size;  ///< At least 1.
};
/// `bytes` is not empty.
Utf8Character first_character(std::string_view bytes);

/// How many bytes at the start are whole UTF-8 characters.
size_t valid_utf8_size(std::string_view bytes);
/// With U+FFFD for whatever is not UTF-8.
std::string to_valid_utf8(std::string_view bytes);
bool is_ascii(std::string_view text);

// These take valid UTF-8.

enum class NormalForm : uint8_t { Nfc, Nfd, Nfkc, Nfkd };
std::string normalize(std::string_view text, NormalForm form);

// Without Unicode's white space, which includes the no-break space.
std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);
inline std::string_view trim(std::string_view text) { return trim_end(trim_start(text)); }

/// The same for two ways to type one name, such as "Sepal Length" and "sepal_length".
std::string loose_key(std::string_view name);

}  // namespace ramet::io
