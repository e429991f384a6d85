#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ramet::data {

/// Byte-pair encoding of single words.
class Bpe {
 public:
  static constexpr int32_t kNone = -1;

  struct Options {
    /// For a byte that is not in the vocabulary. Without one, such a byte gives no id.
    int32_t unknown = kNone;
    /// Whether a word that is in the vocabulary is one token, whatever the merges would make of it.
    bool whole_words = false;
  };

  /// `vocabulary` has the bytes of each token.
  Bpe(std::unordered_map<std::string, int32_t> vocabulary, const Options& options);

  /// The id of the token with these bytes, or `kNone`.
  int32_t find(const std::string& bytes) const;
  /// Earlier merges apply first.
  void add_merge(int32_t left, int32_t right, int32_t result);
  /// Appends the word's ids, in linear time and with little memory beyond them.
  void encode(std::string_view word, std::vector<int32_t>& ids) const;

 private:
  struct Merge {
    int32_t rank;
    int32_t result;
  };
  /// A token in a doubly linked list. One that was merged into its left neighbour has the id `kNone`.
  struct Symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
    uint32_t start;  ///< The position of its first byte.
    Merge with_next;
  };
  /// The tokens of `bytes`, in time O(n log n).
  std::vector<Symbol> merge(std::string_view bytes) const;
  /// Returns false, with some ids appended, if merges reach too far back for it.
  bool encode_by_windows(std::string_view word, std::vector<int32_t>& ids) const;

  std::unordered_map<std::string, int32_t> vocabulary_;
  Options options_;
  std::array<int32_t, 256> byte_ids_{};
  std::unordered_map<uint64_t, Merge> merges_;
  int32_t next_rank_ = 0;
};

}  // namespace ramet::data
