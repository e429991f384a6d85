#include <ramet/data/tokenizer/bert_characters.h>
#include <ramet/data/tokenizer/word_piece.h>
#include <ramet/io/text/characters.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::data {
namespace {

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

}  // namespace

std::string BertNormalizer::operator()(std::string_view text) const {
  std::string spaced;
  io::for_each_character(text, [&](char32_t code, std::string_view character) {
    if (clean_text && bert::is_dropped(code)) return;
    if (handle_chinese_chars && bert::is_chinese(code)) {
      spaced.append(" ").append(character).append(" ");
    } else {
      spaced += clean_text && bert::is_space(code) ? " " : character;
    }
  });
  if (strip_accents) spaced = io::normalize(spaced, io::NormalForm::Nfd);
  std::string result;
  io::for_each_character(spaced, [&](char32_t code, std::string_view character) {
    if (character.size() == 1) {
      result += static_cast<char>(lowercase && code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code);
    } else if (!strip_accents || !bert::is_accent(code)) {
      result += lowercase ? io::lower_case(code) : std::string(character);
    }
  });
  return result;
}

void WordPiece::add(std::string_view token, int32_t id) {
  starts_.emplace(token, id);
  if (token.starts_with(options_.prefix)) continuations_.emplace(token.substr(options_.prefix.size()), id);
  longest_token_ = std::max(longest_token_, token.size());
}

void WordPiece::encode(std::string_view word, std::vector<int32_t>& ids) const {
  const size_t before = ids.size();
  const auto take_longest = [&](const Tokens& tokens) {
    for (size_t size = std::min(word.size(), longest_token_); size > 0; --size) {
      if (size < word.size() && !starts_character(word[size])) continue;
      const auto found = tokens.find(word.substr(0, size));
      if (found == tokens.end()) continue;
      ids.push_back(found->second);
      word.remove_prefix(size);
      return true;
    }
    return false;
  };
  bool is_spelled =
      static_cast<size_t>(std::ranges::count_if(word, starts_character)) <= options_.longest_word;
  while (is_spelled && !word.empty())
    is_spelled = take_longest(ids.size() == before ? starts_ : continuations_);
  if (is_spelled) return;
  ids.resize(before);
  ids.push_back(options_.unknown);
}

}  // namespace ramet::data
