#pragma once

#include <ramet/data/tokenizer/added_tokens.h>
#include <ramet/data/tokenizer/bpe.h>
#include <ramet/data/tokenizer/splitter.h>
#include <ramet/io/unicode.h>

#include <optional>

namespace ramet::data {

/// The stages of a tokenizer, in the order in which a text passes them.
struct TokenizerParts {
  AddedTokens verbatim_tokens;
  std::vector<io::NormalForm> normal_forms;
  AddedTokens normalized_tokens;
  std::vector<Splitter> splitters;
  /// Absent for the tokenizer of plain bytes.
  std::optional<Bpe> bpe;
  std::vector<int64_t> prefix;
  std::vector<int64_t> suffix;

  /// The bytes of each id.
  std::vector<std::string> tokens;
  std::optional<int64_t> end_of_text;
  std::string json;

  std::string normalize(std::string_view text) const;
};

TokenizerParts parse_tokenizer_json(std::string json, std::string_view name);

}  // namespace ramet::data
