#include <ramet/data/tokenizer/added_tokens.h>
#include <ramet/io/text/unicode.h>

namespace ramet::data {

void AddedTokens::add(AddedToken token) {
  is_first_byte_[static_cast<uint8_t>(token.text.front())] = true;
  uint64_t node = 0;
  for (const unsigned char byte : token.text)
    node = children_.try_emplace(node << 8 | byte, children_.size() + 1).first->second;
  by_node_.try_emplace(node, std::move(token));
}

const AddedToken* AddedTokens::longest_at(std::string_view text) const {
  if (!is_first_byte_[static_cast<uint8_t>(text.front())]) return nullptr;
  const AddedToken* longest = nullptr;
  uint64_t node = 0;
  for (const unsigned char byte : text) {
    const auto child = children_.find(node << 8 | byte);
    if (child == children_.end()) break;
    node = child->second;
    if (const auto token = by_node_.find(node); token != by_node_.end()) longest = &token->second;
  }
  return longest;
}

void AddedTokens::split(std::string_view text, std::vector<int32_t>& ids,
                        const std::function<void(std::string_view)>& between,
                        const TokenFilter& counts) const {
  for (size_t at = 0; at < text.size();) {
    const AddedToken* longest = longest_at(text.substr(at));
    if (longest == nullptr || longest->is_split || (counts && !counts(longest->id))) {
      at += longest == nullptr ? 1 : longest->text.size();
      continue;
    }
    std::string_view before = text.substr(0, at);
    if (longest->takes_space_before) before = io::trim_end(before);
    if (!before.empty()) between(before);
    ids.push_back(longest->id);
    text.remove_prefix(at + longest->text.size());
    if (longest->takes_space_after) text = io::trim_start(text);
    at = 0;
  }
  if (!text.empty()) between(text);
}

}  // namespace ramet::data
