#include <ramet/data/chat/chat_text.h>

#include <utility>

namespace ramet::data {

SpecialTokens::SpecialTokens(const Tokenizer& tokenizer, const std::vector<int64_t>& others)
    : tokenizer_(tokenizer), ids_(parts().special_ids) {
  for (const int64_t id : others) {
    if (parts().added_ids.contains(static_cast<int32_t>(id))) ids_.insert(static_cast<int32_t>(id));
  }
  for (const int32_t id : ids_) spellings_.add({parts().spellings[id], id});
}

ChatText::ChatText(jinja::Text text, const SpecialTokens& specials)
    : text_(std::move(text)), specials_(&specials) {
  for (size_t at = 0; at < text_.size(); ++at) {
    const AddedToken* token = specials.longest_at(text_.view().substr(at));
    if (token == nullptr) continue;
    const size_t size = token->text.size();
    if (std::ranges::any_of(text_.origins().subspan(at, size), &jinja::Origin::source)) {
      is_guarded_ = true;
    } else {
      written_.push_back({{at, at + size}, token->id});
      at += size - 1;
    }
  }
  const auto is_special = [&](int32_t id) { return specials.contains(id); };
  ids_ = encode({0, text_.size()});
  // A normalizer can make a special token of text that does not spell one. But `unk_token` must stay.
  if (const auto count = std::ranges::count_if(ids_, is_special);
      !is_guarded_ && count > std::ssize(written_)) {
    is_guarded_ = true;
    TokenIds guarded = encode({0, text_.size()});
    is_guarded_ = std::ranges::count_if(guarded, is_special) < count;
    if (is_guarded_) ids_ = std::move(guarded);
  }
  for (size_t i = 0; i < ids_.size(); ++i) {
    if (is_special(ids_[i])) places_.push_back(i);
  }
  if (!std::ranges::equal(places_, written_, {}, [&](size_t i) { return ids_[i]; }, &Special::id))
    places_.clear();
}

TokenIds ChatText::encode(Span bytes) const {
  if (!is_guarded_) {
    return specials_->parts().encode(text_.view().substr(bytes.begin, bytes.end - bytes.begin),
                                     bytes.begin == 0 ? Follows::Nothing : Follows::AddedToken);
  }
  TokenIds ids;
  std::optional<int32_t> first;
  for (auto next = std::ranges::lower_bound(written_, bytes.begin, {}, &Special::begin);
       next != written_.end() && next->end <= bytes.end; ++next) {
    encode_piece({bytes.begin, next->begin}, first, ids);
    bytes.begin = next->begin;
    first = next->id;
  }
  encode_piece(bytes, first, ids);
  return ids;
}

void ChatText::encode_piece(Span bytes, std::optional<int32_t> first, TokenIds& ids) const {
  const TokenizerParts& parts = specials_->parts();
  std::optional<int32_t> allowed = first;
  const std::string_view text = text_.view().substr(bytes.begin, bytes.end - bytes.begin);
  const TokenIds piece = parts.encode(
      text, bytes.begin == 0 ? Follows::Nothing : Follows::AddedToken,
      [&](int32_t id) { return !specials_->contains(id) || std::exchange(allowed, std::nullopt) == id; });
  for (const int32_t id : piece) {
    if (!specials_->contains(id) || std::exchange(first, std::nullopt) == id ||
        jinja::find(text, parts.spellings[id]) == std::string_view::npos) {
      ids.push_back(id);
      continue;
    }
    // Merges can lead to a special token too.
    for (const std::string_view character : jinja::characters(parts.spellings[id])) {
      const TokenIds spelled = parts.encode(character, Follows::Text);
      ids.insert(ids.end(), spelled.begin(), spelled.end());
    }
  }
}

// A tokenizer may add, drop and change bytes. So the text since the last special token is tokenised again, to
// see how many bytes of tokens it makes.
std::pair<size_t, bool> ChatText::locate(size_t position) const {
  const std::vector<std::string>& tokens = specials_->parts().tokens;
  const size_t before =
      places_.empty() ? 0
                      : std::ranges::lower_bound(written_, position, {}, &Special::begin) - written_.begin();
  size_t left = 0;
  for (const int32_t id : encode({before == 0 ? 0 : written_[before - 1].begin, position}))
    left += tokens[id].size();
  const size_t last = before < places_.size() ? places_[before] : ids_.size();
  size_t place = before == 0 ? 0 : places_[before - 1];
  for (; place < last && tokens[ids_[place]].size() <= left; ++place) left -= tokens[ids_[place]].size();
  return {place, place < last && left > 0};
}

Span ChatText::ids_of(Span bytes) const {
  const auto [last, is_inside] = locate(bytes.end);
  return {locate(bytes.begin).first, last + (is_inside ? 1 : 0)};
}

}  // namespace ramet::data
