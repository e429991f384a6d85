#pragma once

// The classes of characters that BERT's normalizer and pre-tokenizer have in `tokenizers`. They are those of
// Unicode 8, so a newer library's would give other ids.

namespace ramet::data::bert {

/// Control, format and private characters, and U+FFFD. Tabs and line ends are spaces instead.
bool is_dropped(char32_t code);
bool is_space(char32_t code);
/// It includes ASCII's symbols, such as $.
bool is_punctuation(char32_t code);
/// A mark that takes no room of its own.
bool is_accent(char32_t code);
bool is_chinese(char32_t code);

}  // namespace ramet::data::bert
