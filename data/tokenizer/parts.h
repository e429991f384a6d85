#pragma once

#include <ramet/data/tokenizer.h>
#include <ramet/data/tokenizer/added_tokens.h>
#include <ramet/data/tokenizer/bpe.h>
#include <ramet/data/tokenizer/decoder.h>
#include <ramet/data/tokenizer/splitter.h>
#include <ramet/data/tokenizer/word_piece.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <optional>
#include <unordered_set>
#include <variant>

namespace ramet::data {

using TokenIds = std::vector<int32_t>;

/// The normalizer "Prepend".
struct Prepend {
  std::string text;
};
/// The normalizer "Replace".
struct Replace {
  Pattern pattern;
  std::string content;
};
using Normalizer = std::variant<io::NormalForm, Prepend, Replace, BertNormalizer>;

/// The pre-tokenizer that writes spaces as a mark. Its splitting is among the `spelled_splitters`.
struct Metaspace {
  /// Which stretches between added tokens get a mark before them.
  enum class Scheme : uint8_t { Always, First, Never };

  std::string mark;
  Scheme scheme = Scheme::Always;
};

/// What comes before a text, which decides whether it gets a space before it.
enum class Follows : uint8_t { Nothing, AddedToken, Text };

/// A step of the template that joins two texts.
struct PairPiece {
  /// In place of an id, the ids of the first text or of the second.
  static constexpr int32_t kFirst = -1;
  static constexpr int32_t kSecond = -2;

  int32_t id = 0;
  int32_t type = 0;
};

/// The stages of a tokenizer, in the order in which a text passes them.
struct TokenizerParts {
  AddedTokens verbatim_tokens;
  std::vector<Normalizer> normalizers;
  AddedTokens normalized_tokens;
  std::vector<Splitter> splitters;
  // These two are the step "ByteLevel". A vocabulary of characters may have `metaspace` in its place.
  bool add_prefix_space = false;
  std::optional<Splitter> words;
  std::optional<Metaspace> metaspace;
  /// The steps after either, which see the text as the vocabulary spells it.
  std::vector<Splitter> spelled_splitters;
  // The tokenizer of plain bytes has neither of these two.
  std::optional<Bpe> bpe;
  std::optional<WordPiece> word_piece;
  /// Only a vocabulary of characters has one.
  std::optional<Decoder> decoder;
  std::vector<int64_t> prefix;
  std::vector<int64_t> suffix;
  /// Empty if the file's template for pairs is not one that Ramet reads.
  std::vector<PairPiece> pair = {{PairPiece::kFirst, 0}, {PairPiece::kSecond, 1}};

  /// The bytes of each id.
  std::vector<std::string> tokens;
  /// Each id as the file writes it.
  std::vector<std::string> spellings;
  std::unordered_set<int32_t> added_ids;
  /// Those of them that the file calls special.
  std::unordered_set<int32_t> special_ids;
  std::optional<int32_t> end_of_text;
  std::string json;
  int revision = Tokenizer::kRevision;

  static const TokenizerParts& of(const Tokenizer& tokenizer) { return *tokenizer.parts_; }

  bool is_bytes() const { return !bpe && !word_piece; }

  std::string normalize(std::string_view text, bool continues = false) const;
  /// The ids without `prefix` and `suffix`.
  TokenIds encode(std::string_view text, Follows follows, const TokenFilter& counts = {}) const;
  /// A text that `continues` another gets no space before it.
  TokenIds encode(std::string_view text, bool continues = false) const {
    return encode(text, continues ? Follows::Text : Follows::Nothing);
  }
  /// The ids of a text that comes after the ids `before`, with the spaces that it would have in the whole.
  TokenIds encode_after(const TokenIds& before, std::string_view text) const;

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
