#include <oniguruma.h>
#include <ramet/core/check.h>
#include <ramet/data/tokenizer/pattern.h>
#include <ramet/io/text/characters.h>

#include <array>
#include <limits>
#include <mutex>
#include <vector>

namespace ramet::data {

namespace {

constexpr size_t kLongestPattern = 1 << 16;

const OnigUChar* units(const char* text) { return reinterpret_cast<const OnigUChar*>(text); }

std::string error_text(int error, OnigErrorInfo* details = nullptr) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> text{};
  onig_error_code_to_str(text.data(), error, details);
  return io::to_valid_utf8(reinterpret_cast<const char*>(text.data()));
}

/// The end of the escape, class or group that starts at `at`, or else of that character. It is `npos` for
/// what would take a full parser.
size_t end_of_item(std::string_view pattern, size_t at) {
  constexpr size_t kUnknown = std::string_view::npos;
  if (pattern[at] == '\\') {
    const size_t brace = pattern.substr(at + 1).starts_with("p{") ? pattern.find('}', at) : kUnknown;
    if (brace != kUnknown) return brace + 1;
    const bool is_simple =
        at + 1 < pattern.size() && std::string_view("sSdDwWrnt").find(pattern[at + 1]) != kUnknown;
    return is_simple ? at + 2 : kUnknown;
  }
  if (pattern[at] != '[' && pattern[at] != '(') return at + 1;
  const bool is_class = pattern[at] == '[';
  const std::string_view inside = pattern.substr(at + 1);
  if (is_class ? inside.starts_with(']') || inside.starts_with("^]")
               : !inside.starts_with("?!") && !inside.starts_with("?:") && !inside.starts_with("?i:")) {
    return kUnknown;
  }
  for (++at; at < pattern.size(); at = end_of_item(pattern, at)) {
    if (pattern[at] == (is_class ? ']' : ')')) return at + 1;
    if (pattern[at] == '(' || (is_class && pattern[at] == '[')) break;
  }
  return kUnknown;
}

/// Oniguruma keeps 32 bytes for each character that a repetition might give back. One that only optional
/// items follow never has to, so this makes it possessive, and a word of any length is matched in constant
/// memory.
std::string with_possessive_ends(std::string_view pattern) {
  std::string result;
  std::vector<size_t> repetitions;  // The ends, in `result`, of those that only optional items follow so far.
  for (size_t at = 0; at <= pattern.size();) {
    if (at == pattern.size() || pattern[at] == '|') {
      for (; !repetitions.empty(); repetitions.pop_back()) result.insert(repetitions.back(), 1, '+');
      result += pattern.substr(at++, 1);
      continue;
    }
    const size_t item_end = end_of_item(pattern, at);
    if (item_end == std::string_view::npos) return std::string(pattern);
    const size_t end = std::min(pattern.find_first_not_of("?*+", item_end), pattern.size());
    const std::string_view quantifier = pattern.substr(item_end, end - item_end);
    result += pattern.substr(at, end - at);
    if (quantifier != "?" && quantifier != "*") repetitions.clear();
    const bool is_one_character = pattern[at] == '\\' || pattern[at] == '[';
    if (is_one_character && (quantifier == "+" || quantifier == "*")) repetitions.push_back(result.size());
    at = end;
  }
  return result;
}

}  // namespace

Pattern::Pattern(std::string_view source, Syntax syntax) {
  if (source.size() > kLongestPattern)
    fail<InputError>("a pattern has {} bytes; the limit is {}", source.size(), kLongestPattern);
  // Oniguruma may match in many threads, but compile in only one.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  OnigEncoding encoding = ONIG_ENCODING_UTF8;
  onig_initialize(&encoding, 1);

  const bool is_perl = syntax == Syntax::Perl;
  const std::string text = syntax == Syntax::Literal ? std::string(source) : with_possessive_ends(source);
  OnigRegex regex = nullptr;
  OnigErrorInfo details{};
  const int status = onig_new(
      &regex, units(text.data()), units(text.data() + text.size()),
      is_perl ? ONIG_OPTION_NEGATE_SINGLELINE | ONIG_OPTION_FIND_NOT_EMPTY : ONIG_OPTION_NONE, encoding,
      is_perl                     ? ONIG_SYNTAX_PERL_NG
      : syntax == Syntax::Literal ? ONIG_SYNTAX_ASIS
                                  : ONIG_SYNTAX_ONIGURUMA,
      &details);
  if (status != ONIG_NORMAL)
    fail<InputError>("the pattern {:?} is not understood: {}", source, error_text(status, &details));
  compiled_ = std::shared_ptr<OnigRegexType>(regex, onig_free);
}

void Pattern::find_all(std::string_view text, const std::function<void(size_t, size_t)>& take) const {
  if (is_in_class_ != nullptr) {
    size_t end = 0;
    return io::for_each_character(text, [&](char32_t code, std::string_view character) {
      end += character.size();
      if (is_in_class_(code)) take(end - character.size(), end);
    });
  }
  if (text.size() > std::numeric_limits<int>::max())
    fail<InputError>("a text of {} bytes is too long to tokenise at once", text.size());
  const std::unique_ptr<OnigRegion, void (*)(OnigRegion*)> region(
      onig_region_new(), [](OnigRegion* owned) { onig_region_free(owned, /*free_self=*/1); });
  const OnigUChar* const first = units(std::to_address(text.begin()));
  const OnigUChar* const last = first + text.size();
  size_t last_end = std::string_view::npos;
  for (size_t from = 0; from <= text.size();) {
    const int status = onig_search(static_cast<OnigRegex>(compiled_.get()), first, last, first + from, last,
                                   region.get(), ONIG_OPTION_NONE);
    if (status == ONIG_MISMATCH) break;
    if (status < 0) fail<InputError>("the tokenizer's pattern fails on this text: {}", error_text(status));
    const auto start = static_cast<size_t>(region->beg[0]);
    const auto end = static_cast<size_t>(region->end[0]);
    if (start < from || end < start) fail<InputError>("the tokenizer's pattern matches backwards");
    if (end == last_end) {
      from += from < text.size() ? io::first_character(text.substr(from)).size : 1;
    } else {
      take(start, end);
      from = last_end = end;
    }
  }
}

}  // namespace ramet::data
