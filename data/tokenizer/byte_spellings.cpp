#include <ramet/data/tokenizer/byte_spellings.h>
#include <ramet/io/text/unicode.h>

#include <unordered_map>

namespace ramet::data {

const std::array<std::string, 256>& byte_spellings() {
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

std::string spelling_of(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) spelling += byte_spellings()[byte];
  return spelling;
}

std::optional<std::string> spelled_bytes(std::string_view token) {
  static const std::unordered_map<std::string_view, char> bytes_by_spelling = [] {
    std::unordered_map<std::string_view, char> table;
    for (int byte = 0; byte < 0x100; ++byte) table[byte_spellings()[byte]] = static_cast<char>(byte);
    return table;
  }();
  std::string bytes;
  while (!token.empty()) {
    const auto found = bytes_by_spelling.find(token.substr(0, io::first_character(token).size));
    if (found == bytes_by_spelling.end()) return std::nullopt;
    bytes += found->second;
    token.remove_prefix(found->first.size());
  }
  return bytes;
}

}  // namespace ramet::data
