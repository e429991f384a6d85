#include <ramet/data/tokenizer/added_tokens.h>
#include <ramet/io/text/unicode.h>

namespace ramet::data {

void AddedTokens::add(AddedToken token) {
  std::vector<AddedToken>& alike = by_first_byte_[static_cast<uint8_t>(token.text.front())];
  alike.push_back(std::move(token));
}

void AddedTokens::split(std::string_view text, std::vector<int32_t>& ids,
                        const std::function<void(std::string_view)>& between) const {
  for (size_t at = 0; at < text.size();) {
    const AddedToken* longest = nullptr;
    for (const AddedToken& token : by_first_byte_[static_cast<uint8_t>(text[at])]) {
      const bool longer = longest == nullptr || token.text.size() > longest->text.size();
      if (longer && text.substr(at).starts_with(token.text)) longest = &token;
    }
    if (longest == nullptr || longest->is_split) {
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
