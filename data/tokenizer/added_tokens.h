#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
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

class AddedTokens {
 public:
  void add(AddedToken token);
  /// Appends the ids of the tokens in `text`, taking the longest at each place, and calls `between` for the
  /// rest, all in order.
  void split(std::string_view text, std::vector<int32_t>& ids,
             const std::function<void(std::string_view)>& between) const;

 private:
  std::array<std::vector<AddedToken>, 256> by_first_byte_;
};

}  // namespace ramet::data
