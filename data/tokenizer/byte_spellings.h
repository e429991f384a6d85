#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace ramet::data {

/// A tokenizer.json spells each byte as a visible character: itself if it is one in Latin-1, else the next
/// from U+0100 on.
const std::array<std::string, 256>& byte_spellings();
std::string spelling_of(std::string_view bytes);
/// Nothing for a token with characters that spell no byte.
std::optional<std::string> spelled_bytes(std::string_view token);

}  // namespace ramet::data
