#pragma once

// From the text that a template has written to its ids.

#include <ramet/data/jinja/text.h>
#include <ramet/data/tokenizer/parts.h>

namespace ramet::data {

/// The bytes of a text, or its ids, from `begin` up to `end`.
struct Span {
  size_t begin = 0;
  size_t end = 0;
};

/// The tokens that only a template may write.
class SpecialTokens {
 public:
  /// Those that the tokenizer calls special, and the added tokens among `others`.
  SpecialTokens(const Tokenizer& tokenizer, const std::vector<int64_t>& others);

  const TokenizerParts& parts() const { return TokenizerParts::of(tokenizer_); }
  bool contains(int32_t id) const { return ids_.contains(id); }
  const AddedToken* longest_at(std::string_view text) const { return spellings_.longest_at(text); }

 private:
  Tokenizer tokenizer_;
  std::unordered_set<int32_t> ids_;
  AddedTokens spellings_;
};

/// Its ids are those of the text as a whole, unless a message spells a special token. That stays text.
class ChatText {
 public:
  struct Special : Span {
    int32_t id;
  };

  /// `specials` must outlive it.
  ChatText(jinja::Text text, const SpecialTokens& specials);

  const jinja::Text& text() const { return text_; }
  const TokenIds& ids() const { return ids_; }
  /// Those that the template wrote, in order.
  const std::vector<Special>& specials() const { return written_; }
  bool quotes_special_token() const { return is_guarded_; }
  /// The ids that have any of these bytes.
  Span ids_of(Span bytes) const;

 private:
  TokenIds encode(Span bytes) const;
  /// Appends the ids of a piece that has no special token but, perhaps, `first` at its start.
  void encode_piece(Span bytes, std::optional<int32_t> first, TokenIds& ids) const;
  /// The id that `position` lies in, and whether it lies past that id's start.
  std::pair<size_t, bool> locate(size_t position) const;

  jinja::Text text_;
  const SpecialTokens* specials_;
  std::vector<Special> written_;
  bool is_guarded_ = false;
  TokenIds ids_;
  /// Where each of `written_` is among the ids; empty if they are not all there.
  std::vector<size_t> places_;
};

}  // namespace ramet::data
