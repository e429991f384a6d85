#pragma once

// What an encoder gets of one text or of a pair.

#include <ramet/data/tokenizer.h>

namespace ramet::data {

struct Framing {
  Tokenizer tokenizer;
  /// The most tokens, with those that the tokenizer adds.
  int64_t context = 512;
  /// Whether a longer text loses its start, and not its end.
  bool cuts_start = false;
  /// It goes before a text, or before the first of a pair.
  std::string prompt = {};
  bool lowercase = false;
};

struct FramedText {
  /// An id, and its token type.
  struct Token {
    uint32_t id : 24;
    uint32_t type : 8;
  };

  std::vector<Token> tokens = {};
  /// How many there would be if nothing were cut.
  int64_t whole_size = 0;
  /// Whether the text spells a special token. That stays plain text, so that no text can pass for a pair.
  bool spells_special = false;
  /// The text's own tokens before any cut, and those of them that stand for an unknown word.
  int64_t own = 0;
  int64_t unknown = 0;
};

/// Throws an `InputError` unless that many texts, 1 or 2, can be framed with room for each.
void check_framing(const Framing& framing, size_t texts);
/// Whether a pair has token types other than 0.
bool pairs_have_types(const Tokenizer& tokenizer);

/// One text or two. A pair is cut as by the strategy `longest_first` of `tokenizers`.
FramedText frame(const Framing& framing, std::span<const std::string_view> texts);

}  // namespace ramet::data
