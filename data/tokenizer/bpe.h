#pragma once

#include <array>
#include <cstdint>
#include <span>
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
    /// For a byte or character that is not in the vocabulary. Without one, that gives no id.
    int32_t unknown = kNone;
    /// Whether a word that is in the vocabulary is one token, whatever the merges would make of it.
    bool whole_words = false;
    /// Whether merging starts from a word's characters, not from its bytes. The rest applies only then.
    bool of_characters = false;
    /// Whether a character that is not in the vocabulary becomes tokens such as "<0xE2>".
    bool byte_fallback = false;
    /// Whether a run of unknown characters is one token.
    bool fuse_unknown = false;
  };

  /// `vocabulary` has the bytes of each token.
  Bpe(std::unordered_map<std::string, int32_t> vocabulary, const Options& options);

  /// The id of the token with these bytes, or `kNone`.
  int32_t find(const std::string& bytes) const;
  void reserve_merges(size_t count) { merges_.reserve(count); }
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
    uint32_t start;  ///< The position of its first unit.
    Merge with_next;
  };
  /// The tokens that merging starts from, under `of_characters`.
  std::vector<int32_t> character_ids(std::string_view word) const;

  // A `Unit` is a byte, or one of those ids.

  int32_t id_of(char byte) const { return byte_ids_[static_cast<uint8_t>(byte)]; }
  static int32_t id_of(int32_t id) { return id; }
  template <class Unit>
  void encode_units(std::span<const Unit> word, std::vector<int32_t>& ids) const;
  /// The tokens of `units`, in time O(n log n).
  template <class Unit>
  std::vector<Symbol> merge(std::span<const Unit> units) const;
  /// Returns false, with some ids appended, if merges reach too far back for it.
  template <class Unit>
  bool encode_by_windows(std::span<const Unit> word, std::vector<int32_t>& ids) const;

  std::unordered_map<std::string, int32_t> vocabulary_;
  Options options_;
  std::array<int32_t, 256> byte_ids_{};
  std::array<int32_t, 256> fallback_ids_{};
  std::unordered_map<uint64_t, Merge> merges_;
  int32_t next_rank_ = 0;
};

}  // namespace ramet::data
