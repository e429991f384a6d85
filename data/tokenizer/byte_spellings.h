#pragma once

#include <array>
#include <string>

namespace ramet::data {

/// A tokenizer.json spells each byte as a visible character: itself if it is one in Latin-1, else the next
/// from U+0100 on.
inline const std::array<std::string, 256>& byte_spellings() {
  static const std::array<std::string, 256> spellings = [] {
    std::array<std::string, 256> table;
    for (int byte = 0, substitute = 0x100; byte < 0x100; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      const int code = visible ? byte : substitute++;
      const std::string two_units{static_cast<char>(0xC0 | code >> 6),
                                  static_cast<char>(0x80 | (code & 0x3F))};
      table[byte] = code < 0x80 ? std::string(1, static_cast<char>(code)) : two_units;
    }
    return table;
  }();
  return spellings;
}

}  // namespace ramet::data
