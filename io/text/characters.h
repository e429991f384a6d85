#pragma once

// Single characters, with the classes and the cases that Python's strings give them.

#include <ramet/io/text/unicode.h>

#include <string>
#include <string_view>

namespace ramet::io {

/// `character` is one whole character in UTF-8.
char32_t code_point(std::string_view character);
std::string to_utf8(char32_t code);

/// Calls `visit` with the code point and the bytes of each character of `text`, which is valid UTF-8.
template <class Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const auto lead = static_cast<uint8_t>(text.front());
    const std::string_view character = text.substr(0, lead < 0x80 ? 1 : first_character(text).size);
    visit(lead < 0x80 ? char32_t{lead} : code_point(character), character);
    text.remove_prefix(character.size());
  }
}

/// Unicode's white space, and the four separators from U+001C on.
bool is_space_or_separator(char32_t code);
/// Whether it is the space, or else neither a control character, a separator nor unassigned.
bool is_visible(char32_t code);
bool is_cased(char32_t code);

/// In UTF-8. It may be several characters, as "SS" is for "ß".
std::string upper_case(char32_t code);
std::string lower_case(char32_t code);

}  // namespace ramet::io
