#pragma once

// BERT's way from a text to its ids.

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ramet::data {

/// The normalizer of that name.
struct BertNormalizer {
  bool clean_text = false;
  bool handle_chinese_chars = false;
  bool strip_accents = false;
  bool lowercase = false;

  /// `text` is valid UTF-8.
  std::string operator()(std::string_view text) const;
};

/// Spells a word with the longest token that starts it, then the longest that continues it, and so on.
class WordPiece {
 public:
  struct Options {
    /// For a word that has no such spelling, or more than `longest_word` characters.
    int32_t unknown = 0;
    size_t longest_word = 100;
    /// What the tokens that continue a word start with.
    std::string prefix = "##";
  };

  explicit WordPiece(Options options) : options_(std::move(options)) {}

  int32_t unknown() const { return options_.unknown; }
  void add(std::string_view token, int32_t id);
  /// Appends the ids of a word, which is valid UTF-8.
  void encode(std::string_view word, std::vector<int32_t>& ids) const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Tokens = std::unordered_map<std::string, int32_t, Hash, std::equal_to<>>;

  Options options_;
  Tokens starts_;
  Tokens continuations_;  ///< Without the prefix.
  size_t longest_token_ = 0;
};

}  // namespace ramet::data
