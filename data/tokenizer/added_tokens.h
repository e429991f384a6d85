#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ramet::data {

/// A string that is always one token, such as `<|endoftext|>`.
struct AddedToken {
  std::string text;  ///< Not empty.
  int32_t id = 0;
  bool takes_space_before = false;
  bool takes_space_after = false;
  /// Whether it is found, but then left to be tokenised as ordinary text.
  bool is_split = false;
};

/// Says of each added token that is found whether it counts. If not, it is tokenised as ordinary text.
using TokenFilter = std::function<bool(int32_t id)>;

class AddedTokens {
 public:
  void add(AddedToken token);
  /// Appends the ids of the tokens in `text`, taking the longest at each place, and calls `between` for the
  /// rest, all in order.
  void split(std::string_view text, std::vector<int32_t>& ids,
             const std::function<void(std::string_view)>& between, const TokenFilter& counts = {}) const;
  /// Null if `text` starts with none.
  const AddedToken* longest_at(std::string_view text) const;

 private:
  // A trie, since some vocabularies have thousands of tokens that start alike. Its root is the node 0.

  std::array<bool, 256> is_first_byte_{};
  /// By the parent's number times 256, plus the byte.
  std::unordered_map<uint64_t, uint64_t> children_;
  std::unordered_map<uint64_t, AddedToken> by_node_;
};

}  // namespace ramet::data
