#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <ramet/core/check.h>
#include <ramet/data/tokenizer/splitter.h>

#include <array>

namespace ramet::data {

namespace {

std::string error_text(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

/// The files are written for Oniguruma, whose `\s` is Unicode's white space. PCRE2's has U+180E too.
std::string for_pcre2(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view item = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    result += item == R"(\s)" ? R"(\p{White_Space})" : item == R"(\S)" ? R"(\P{White_Space})" : item;
    pattern.remove_prefix(item.size());
  }
  return result;
}

}  // namespace

Splitter::Splitter(std::string_view pattern, bool add_prefix_space) : add_prefix_space_(add_prefix_space) {
  if (pattern.empty()) return;
  const std::string source = for_pcre2(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error,
                                   &offset, nullptr);
  if (code == nullptr) fail<InputError>("the pattern {:?} is not understood: {}", pattern, error_text(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where this fails, matching is only slower.
}

void Splitter::split(std::string_view text, const std::function<void(std::string_view)>& take) const {
  std::string spaced;
  if (add_prefix_space_ && !text.starts_with(' ')) text = spaced.append(" ").append(text);
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* const bounds = pcre2_get_ovector_pointer(match.get());
  size_t done = 0;
  while (code_ && done < text.size()) {
    const int status =
        pcre2_match(static_cast<const pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(text.data()),
                    text.size(), done, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) fail<InputError>("the tokenizer's pattern fails on this text: {}", error_text(status));
    if (bounds[0] > done) take(text.substr(done, bounds[0] - done));
    take(text.substr(bounds[0], bounds[1] - bounds[0]));
    done = bounds[1];
  }
  if (done < text.size()) take(text.substr(done));
}

}  // namespace ramet::data
