#include <ramet/core/check.h>
#include <ramet/io/text/unicode.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace ramet::io {

namespace {

using Status = Utf8Character::Status;

const utf8proc_uint8_t* units(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());  // NOLINT(*-stringview-data-usage)
}

std::string map_characters(std::string_view text, int options) {
  utf8proc_uint8_t* mapped = nullptr;
  const auto size = utf8proc_map(units(text), std::ssize(text), &mapped,
                                 static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  RAMET_CHECK(size >= 0, "cannot normalize text: {}", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(mapped), static_cast<size_t>(size)};
}

bool is_space(std::string_view character) {
  constexpr int kNextLine = 0x85;
  if (character.size() == 1) return character[0] == ' ' || (character[0] >= '\t' && character[0] <= '\r');
  utf8proc_int32_t code = 0;
  utf8proc_iterate(units(character), std::ssize(character), &code);
  const utf8proc_category_t category = utf8proc_category(code);
  return code == kNextLine || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

}  // namespace

// utf8proc does not tell a character that is cut off from a wrong one. These are the ranges of RFC 3629.
Utf8Character first_character(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {Status::Whole, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Status::Invalid, 1};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  uint8_t lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < size; ++i, lowest = 0x80, highest = 0xBF) {
    if (i == bytes.size()) return {Status::CutOff, i};
    const auto next = static_cast<uint8_t>(bytes[i]);
    if (next < lowest || next > highest) return {Status::Invalid, i};
  }
  return {Status::Whole, size};
}

size_t valid_utf8_size(std::string_view bytes) {
  size_t size = 0;
  while (size < bytes.size()) {
    const Utf8Character next = first_character(bytes.substr(size));
    if (next.status != Status::Whole) break;
    size += next.size;
  }
  return size;
}

std::string to_valid_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Utf8Character next = first_character(bytes);
    text += next.status == Status::Whole ? bytes.substr(0, next.size) : "\uFFFD";
    bytes.remove_prefix(next.size);
  }
  return text;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

std::string normalize(std::string_view text, NormalForm form) {
  if (is_ascii(text)) return std::string(text);
  const bool composed = form == NormalForm::Nfc || form == NormalForm::Nfkc;
  const bool compatible = form == NormalForm::Nfkc || form == NormalForm::Nfkd;
  return map_characters(
      text, (composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) | (compatible ? UTF8PROC_COMPAT : 0));
}

std::string_view trim_start(std::string_view text) {
  while (!text.empty()) {
    const size_t size = first_character(text).size;
    if (!is_space(text.substr(0, size))) break;
    text.remove_prefix(size);
  }
  return text;
}

std::string_view trim_end(std::string_view text) {
  while (!text.empty()) {
    size_t start = text.size() - 1;
    while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
    if (!is_space(text.substr(start))) break;
    text = text.substr(0, start);
  }
  return text;
}

std::string loose_key(std::string_view name) {
  const std::string folded =
      map_characters(name, UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  const auto is_letter = [&](size_t i) { return i < folded.size() && folded[i] >= 'a' && folded[i] <= 'z'; };
  std::string key;
  for (size_t i = 0; i < folded.size(); ++i) {
    // Next to digits and at the ends, as in "-1" and "B-", a hyphen has a meaning.
    const bool joins_words = folded[i] == '-' && is_letter(i - 1) && is_letter(i + 1);
    if (folded[i] != ' ' && folded[i] != '_' && !joins_words) key += folded[i];
  }
  if (key.size() > 1 && key.ends_with('.')) key.pop_back();
  return key;
}

}  // namespace ramet::io
