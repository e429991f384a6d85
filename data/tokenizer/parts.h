#pragma once

#include <ramet/data/tokenizer.h>
#include <ramet/data/tokenizer/added_tokens.h>
#include <ramet/data/tokenizer/bpe.h>
#include <ramet/data/tokenizer/splitter.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <optional>
#include <unordered_set>

namespace ramet::data {

using TokenIds = std::vector<int32_t>;

/// The stages of a tokenizer, in the order in which a text passes them.
struct TokenizerParts {
  AddedTokens verbatim_tokens;
  std::vector<io::NormalForm> normal_forms;
  AddedTokens normalized_tokens;
  std::vector<Splitter> splitters;
  // These two are the step "ByteLevel".
  bool add_prefix_space = false;
  std::optional<Splitter> words;
  /// The steps after "ByteLevel", which see each byte as the character that spells it.
  std::vector<Splitter> spelled_splitters;
  /// Absent for the tokenizer of plain bytes.
  std::optional<Bpe> bpe;
  std::vector<int64_t> prefix;
  std::vector<int64_t> suffix;

  /// The bytes of each id.
  std::vector<std::string> tokens;
  std::unordered_set<int32_t> added_ids;
  std::optional<int32_t> end_of_text;
  std::string json;
  int revision = Tokenizer::kRevision;

  static const TokenizerParts& of(const Tokenizer& tokenizer) { return *tokenizer.parts_; }

  std::string normalize(std::string_view text) const;
  /// The ids without `prefix` and `suffix`. A text that `continues` another gets no space before it.
  TokenIds encode(std::string_view text, bool continues = false) const;

  // A dataset adds no special token that the text has itself. In revision 1, these never find one.

  TokenIds missing_prefix(const TokenIds& text) const;
  TokenIds missing_suffix(const TokenIds& text) const;
  bool starts_with(const TokenIds& text, int64_t id) const;
  /// White space after the token does not count.
  bool ends_with(const TokenIds& text, int64_t id) const;
};

/// The length of the longest end of `first` that `second` starts with.
template <class First, class Second>
size_t overlap(const First& first, const Second& second) {
  size_t size = std::min(first.size(), second.size());
  while (!std::equal(first.end() - size, first.end(), second.begin())) --size;
  return size;
}

inline constexpr size_t kLargestTokenizerFile = size_t{100} << 20;

/// For the JSON files that hold a vocabulary.
void check_tokenizer_limits(std::string_view json, std::string_view name);
TokenizerParts parse_tokenizer_json(std::string json, std::string_view name, int revision);

}  // namespace ramet::data
