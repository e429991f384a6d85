#include <ramet/io/text/characters.h>
#include <utf8proc.h>

#include <array>

namespace ramet::io {
namespace {

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }

}  // namespace

char32_t code_point(std::string_view character) {
  utf8proc_int32_t code = 0;
  // NOLINTNEXTLINE(*-stringview-data-usage)
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(character.data()), std::ssize(character), &code);
  return code < 0 ? U'\uFFFD' : static_cast<char32_t>(code);
}

std::string to_utf8(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<int32_t>(code), bytes.data())};
}

bool is_space_or_separator(char32_t code) {
  if (code <= 0x85) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ') || code == 0x85;
  return category_of(code) >= UTF8PROC_CATEGORY_ZS && category_of(code) <= UTF8PROC_CATEGORY_ZP;
}

bool is_visible(char32_t code) {
  return code == ' ' ||
         (category_of(code) != UTF8PROC_CATEGORY_CN && category_of(code) < UTF8PROC_CATEGORY_ZS);
}

bool is_cased(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_LU && category_of(code) <= UTF8PROC_CATEGORY_LT;
}

std::string upper_case(char32_t code) {
  // A small letter that folds to several has no capital of its own.
  std::array<utf8proc_int32_t, 4> folded{static_cast<int32_t>(code)};
  utf8proc_ssize_t count = 1;
  if (category_of(code) == UTF8PROC_CATEGORY_LL)
    count = utf8proc_decompose_char(folded[0], folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  std::string capitals;
  for (utf8proc_ssize_t i = 0; i < count; ++i) capitals += to_utf8(utf8proc_toupper(folded.at(i)));
  return capitals;
}

std::string lower_case(char32_t code) {
  return code == U'\u0130' ? "i\u0307" : to_utf8(utf8proc_tolower(static_cast<int32_t>(code)));
}

}  // namespace ramet::io
