#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::data {

/// The decoders of a vocabulary of characters: "Replace", "Metaspace", "ByteFallback", "Fuse" and "Strip", or
/// else "WordPiece".
struct Decoder {
  struct Replacement {
    std::string from;  ///< Not empty.
    std::string to;
    /// Whether a text's first token loses `from` instead, as under "Metaspace".
    bool drops_in_first = false;
    /// Whether it follows "ByteFallback", and so applies to the characters that bytes spell.
    bool sees_bytes = false;
  };

  /// The added tokens that the normalizer changes. They are decoded as it leaves them.
  std::map<std::string, std::string, std::less<>> normalized = {};
  /// Under "WordPiece", what a token starts with if no space comes before it.
  std::optional<std::string> continuing_prefix = {};
  std::vector<Replacement> replacements = {};
  bool byte_fallback = false;
  /// What a text loses, once, at its start.
  std::string stripped = {};

  /// What a token stands for inside a text.
  std::string bytes_of(std::string_view token) const;

  // A stream keeps `state`, which starts empty. It waits for the end of a run of byte tokens, because one
  // wrong byte turns all of the run into U+FFFD.

  std::string push(std::string_view token, std::string& state) const;
  /// Ends the run of bytes. Later tokens continue the same text.
  std::string flush(std::string& state) const;
};

/// The token that stands for a byte under `byte_fallback`, such as "<0x0A>".
std::string byte_token(int byte);
/// The reverse; nothing for any other token.
std::optional<char> byte_of_token(std::string_view token);

}  // namespace ramet::data
