// A category is found as `data::CategoryIndex` finds it, by a regular expression for all its spellings.

#include <ramet/core/check.h>
#include <ramet/data/table/cells.h>
#include <ramet/io/text/characters.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/regex_text.h>
#include <ramet/train/serving/raw_cells.h>

#include <algorithm>
#include <utility>

namespace ramet::train::raw {
namespace {

/// In bytes. RE2 compiles this much well within its default memory.
constexpr size_t kLongestRegex = 60'000;
/// What `io::loose_key` drops.
constexpr std::string_view kGap = R"([ _\xA0])";

/// What `io::loose_key` makes of single characters.
struct Folding {
  /// For a letter of a key, its other cases.
  std::map<char32_t, std::string> cases;
  /// The characters that it changes in other ways, such as ligatures, and what they become.
  std::vector<std::pair<char32_t, std::string>> others;
};

const Folding& folding() {
  static const Folding all = [] {
    constexpr char32_t kFirstSymbol = 0x2000;
    Folding made;
    for (char32_t code = 'A'; code <= 0xFFFF; ++code) {
      if (code == '_' || code == 0xA0 || (code >= 0xD800 && code <= 0xDFFF)) continue;
      const std::string character = io::to_utf8(code);
      const std::string key = io::loose_key(character);
      if (key == character) continue;
      if (code < kFirstSymbol && io::is_cased(code) && !key.empty() &&
          io::first_character(key).size == key.size()) {
        made.cases[io::code_point(key)] += character;
      } else {
        made.others.emplace_back(code, key);
      }
    }
    return made;
  }();
  return all;
}

bool is_letter(char c) { return c >= 'a' && c <= 'z'; }

/// Cells whose key `key_regex` cannot foresee: those with a combining mark or a character among the `others`.
/// One that becomes letters which no key has, as "ß" mostly does, shows the category to be new.
std::string foreseeable_regex(const std::string& all_keys) {
  std::vector<std::pair<uint32_t, uint32_t>> ranges;
  for (const auto& [code, key] : folding().others) {
    if (!key.empty() && std::ranges::all_of(key, is_letter) && all_keys.find(key) == std::string::npos)
      continue;
    if (ranges.empty() || ranges.back().second + 1 != code) ranges.emplace_back(code, code);
    ranges.back().second = code;
  }
  // Hangul's letters combine too. Beyond the first plane, only emoji are known to stay as they are.
  std::string regex = R"([^\r\pM\x{1100}-\x{11FF}\x{10000}-\x{1F2FF}\x{1FB00}-\x{10FFFF})";
  for (const auto& [first, last] : ranges) regex += fmt::format(R"(\x{{{:X}}}-\x{{{:X}}})", first, last);
  return padded(regex + "]*");
}

/// The cells whose `io::loose_key` is `key`.
std::string key_regex(const std::string& key) {
  const std::string gap = fmt::format("{}*", kGap);
  const auto letter_at = [&](size_t at) { return at < key.size() && is_letter(key[at]); };
  std::string regex = gap;
  size_t end = 0;
  io::for_each_character(key, [&](char32_t code, std::string_view character) {
    const size_t start = std::exchange(end, end + character.size());
    const auto cases = folding().cases.find(code);
    if (code == '-' && letter_at(start - 1) && letter_at(end)) {
      regex += fmt::format("(?:{0}-|-{0})", kGap);  // A bare hyphen would have been dropped.
    } else {
      regex += cases == folding().cases.end() ? io::regex_literal(character)
                                              : fmt::format("[{}{}]", character, cases->second);
    }
    regex += letter_at(start) && letter_at(end) ? fmt::format("(?:-|{})", gap) : gap;
  });
  if (key.empty()) return regex;
  return regex + fmt::format(R"((?:\.{}){})", gap, key.size() > 1 && key.ends_with('.') ? "" : "?");
}

/// The cells whose `data::category_name` is `name`.
std::string name_regex(const std::string& name) {
  std::vector<std::string> forms;
  for (const std::string& form : {name, io::normalize(name, io::NormalForm::Nfd)}) {
    std::string regex;
    for (const char c : io::regex_literal(form)) regex += c == ' ' ? R"([ \xA0])" : std::string(1, c);
    if (std::ranges::count(forms, regex) == 0) forms.push_back(regex);
  }
  return io::regex_any_of(forms) + (data::category_name(name + ".0") == name ? R"((?:\.00?)?)" : "");
}

/// One more than the index of the one of `regexes` that each cell matches, or 0.
Wire match_number(const Texts& cells, const std::vector<std::string>& regexes) {
  Wire number = cells.wire.graph->scalar(0, kInt64);
  for (size_t first = 0, end = 0; first < regexes.size(); first = end) {
    for (size_t size = 0; end < regexes.size() && size < kLongestRegex; ++end) size += regexes[end].size();
    const Wire within = cells.number_by_bits(static_cast<int64_t>(end - first), [&](int bit) {
      std::vector<std::string> choices;
      for (size_t i = first; i < end; ++i) {
        if (((i - first + 1) >> bit) % 2 == 1) choices.push_back(regexes[i]);
      }
      return padded(io::regex_any_of(choices));
    });
    number =
        first == 0 ? within : onnx::where(equals(within, 0), number, within + static_cast<int64_t>(first));
  }
  return number;
}

}  // namespace

ReadCells read_categories(const Texts& cells, const data::ColumnEncoding& feature) {
  const std::vector<std::string>& names = feature.categories;
  std::map<std::string, int> uses;
  for (const std::string& name : names) ++uses[io::loose_key(name)];
  std::vector<std::string> regexes;
  std::string all_keys;
  for (const std::string& name : names) {
    const std::string key = io::loose_key(name);
    all_keys += key + ' ';
    regexes.push_back(name_regex(name) + (uses[key] == 1 ? '|' + key_regex(key) : ""));
    if (regexes.back().size() <= kLongestRegex) continue;
    fail(
        "the column {} has the category {}, which is too long for a graph to look for; train with the "
        "column in data.text",
        data::in_quotes(feature.name), data::in_quotes(name));
  }
  std::vector<std::string_view> missing_words;
  std::ranges::copy_if(io::missing_cells(), std::back_inserter(missing_words),
                       [&](std::string_view word) { return std::ranges::count(names, word) == 0; });
  const Wire missing = is_among(cells, missing_words);
  const Wire index = match_number(cells, regexes) + -1;
  const auto blank = std::ranges::find(names, "");
  return {onnx::where(missing, index.scalar(blank == names.end() ? -1 : blank - names.begin()), index),
          missing, missing | !equals(index, -1) | cells.matches(foreseeable_regex(all_keys))};
}

}  // namespace ramet::train::raw
