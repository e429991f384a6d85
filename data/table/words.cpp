#include <ramet/data/table/words.h>
#include <ramet/io/checksum.h>
#include <ramet/io/text/characters.h>
#include <ramet/io/text/number_text.h>

#include <algorithm>
#include <bitset>
#include <utility>

namespace ramet::data {
namespace {

constexpr size_t kMostWords = 10'000;
/// Longer runs of letters are codes, or sentences in a script without spaces.
constexpr size_t kLongestWord = 64;
/// They include all that a table's reader trims off a cell.
constexpr std::string_view kSeparators =
    " \t\n\r!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~\u00A0\u202F\u3000¡¿«»‘’“”„–—…、。，！？"
    "\v\f\u0085\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A\u2028\u2029\u205F";

template <class Visit>
void for_each_word(std::string_view text, const Visit& visit) {
  static const auto separators = [] {
    std::bitset<0x10000> codes;
    io::for_each_character(kSeparators, [&](char32_t code, std::string_view) { codes.set(code); });
    return codes;
  }();
  size_t start = 0;
  size_t end = 0;
  io::for_each_character(text, [&](char32_t code, std::string_view character) {
    if (code < separators.size() && separators[code]) {
      if (end > start) visit(text.substr(start, end - start));
      start = end + character.size();
    }
    end += character.size();
  });
  if (end > start) visit(text.substr(start));
}

/// In lower case after so many capitals.
std::string with_capitals(std::string_view word, size_t capitals) {
  std::string cased;
  size_t seen = 0;
  io::for_each_character(word, [&](char32_t code, std::string_view) {
    cased += seen++ < capitals ? io::upper_case(code) : io::lower_case(code);
  });
  return cased;
}

std::string composed(std::string_view word) { return io::normalize(word, io::NormalForm::Nfc); }

struct Usage {
  int64_t rows = 0;
  int64_t last_row = -1;
  std::string_view spelling;
  int64_t uses_of_spelling = 0;
};

}  // namespace

std::span<const std::string> word_separators() {
  static const auto separators = [] {
    std::vector<std::string> all;
    io::for_each_character(kSeparators, [&](char32_t, std::string_view text) { all.emplace_back(text); });
    return all;
  }();
  return separators;
}

ColumnEncoding fit_words(const io::Table& table, size_t column, std::span<const int64_t> train_rows,
                         int64_t most_buckets) {
  ColumnEncoding encoding{.name = table.columns()[column]};
  std::unordered_map<std::string, Usage> words;  // By their lower case.
  std::unordered_map<std::string_view, std::pair<Usage*, int64_t>> spellings;
  for (const int64_t row : train_rows) {
    const std::string_view cell = table.cell(row, column);
    if (io::is_missing(cell)) {
      ++encoding.missing;
      continue;
    }
    for_each_word(cell, [&](std::string_view spelling) {
      if (spelling.size() > kLongestWord) return;
      auto& [usage, uses] = spellings[spelling];
      if (usage == nullptr) usage = &words[with_capitals(composed(spelling), 0)];
      usage->rows += std::exchange(usage->last_row, row) != row;
      // The order of the rows does not decide a tie.
      if (std::pair(++uses, spelling) > std::pair(usage->uses_of_spelling, usage->spelling)) {
        usage->uses_of_spelling = uses;
        usage->spelling = spelling;
      }
    });
  }
  std::vector<std::pair<int64_t, std::string>> ranked;
  for (const auto& [word, usage] : words) {
    if (usage.rows > 1) ranked.emplace_back(-usage.rows, composed(usage.spelling));
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kMostWords));
  for (auto& [rank, word] : ranked) encoding.words.push_back(std::move(word));
  encoding.buckets = std::min<int64_t>(std::ssize(encoding.words), most_buckets);
  return encoding;
}

std::unordered_map<std::string, int64_t> word_buckets(const ColumnEncoding& encoding) {
  // Common words would drown each other, so half of the buckets hold only one.
  const int64_t own =
      std::ssize(encoding.words) <= encoding.buckets ? encoding.buckets : encoding.buckets / 2;
  std::unordered_map<std::string, int64_t> buckets;
  for (int64_t rank = 0; const std::string& word : encoding.words) {
    const std::string lower = with_capitals(word, 0);
    const int64_t bucket = rank < own
                               ? rank
                               : own + static_cast<int64_t>(io::hash(std::as_bytes(std::span(lower))) %
                                                            static_cast<uint64_t>(encoding.buckets - own));
    for (const std::string& spelling : {word, lower, with_capitals(word, 1), with_capitals(word, SIZE_MAX)}) {
      // Another word may have the same capitals, as "Masse" and "Maße" have.
      buckets.emplace(composed(spelling), bucket);
      buckets.emplace(io::normalize(spelling, io::NormalForm::Nfd), bucket);
    }
    ++rank;
  }
  return buckets;
}

WordCounts::WordCounts(const io::Table& table, size_t column, const ColumnEncoding& encoding)
    : buckets_(encoding.buckets) {
  const std::unordered_map<std::string, int64_t> known = word_buckets(encoding);
  std::string key;
  for (int64_t row = 0; row < table.size(); ++row) {
    const std::string_view cell = table.cell(row, column);
    for_each_word(io::is_missing(cell) ? "" : cell, [&](std::string_view word) {
      const auto found = known.find(key.assign(word));
      if (found != known.end()) found_.push_back(static_cast<int32_t>(found->second));
    });
    std::ranges::sort(std::span(found_).subspan(starts_.back()));
    starts_.push_back(found_.size());
  }
}

}  // namespace ramet::data
