#pragma once

// Makes one tokenizer.json of what a Transformers folder spreads over several files.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::data {

/// The pattern of words that Qwen's tokenizers split by.
inline constexpr std::string_view kQwenWords =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// A byte-level BPE with GPT-2's pre-tokenizer, from the text of a vocab.json and the bytes of a merges.txt.
std::string tokenizer_json_from_merges(std::string_view vocab, std::string_view vocab_name,
                                       std::string_view merges, std::string_view merges_name);

/// A WordPiece model with no other stage, from the bytes of a vocab.txt.
std::string tokenizer_json_from_pieces(std::string_view vocab, std::string_view name);

// These two do not parse the tokenizer.json, and so cost little.

/// Whether it has a step "ByteLevel".
bool mentions_byte_level(std::string_view json);
bool mentions_word_piece(std::string_view json);

/// How Transformers changes a tokenizer.json as it loads it.
struct TokenizerChanges {
  struct Token {
    std::string content;
    bool special = true;
    bool normalized = false;
    bool lstrip = false;
    bool rstrip = false;
    bool single_word = false;
  };
  /// The stages that a tokenizer class builds in place of the file's. It keeps the vocabulary and the merges.
  struct Stages {
    /// How the vocabulary spells a space: as a byte, or as U+2581 through a pre-tokenizer or a normalizer.
    /// WordPiece's has none.
    enum class Spaces : uint8_t { Byte, Metaspace, Replaced, None };

    Spaces spaces = Spaces::Byte;
    bool nfc = false;
    /// The pattern of words; empty for GPT-2's.
    std::string_view words = {};
    bool add_prefix_space = false;
    /// Under "Metaspace", whether the text after each added token gets that space too.
    bool legacy = false;
    /// Under `Replaced` and `None`, the token for what the vocabulary cannot spell.
    std::optional<std::string> unknown = {};
    /// Whether the special tokens lose their options, such as `lstrip`.
    bool plain_special_tokens = false;
    // These three are the options of BERT's normalizer.
    bool lowercase = true;
    std::optional<bool> strip_accents = {};
    bool handle_chinese_chars = true;
  };
  /// The tokens before and after each text.
  struct Frame {
    std::optional<std::string> start;
    std::optional<std::string> end;
    /// "BertProcessing" or "RobertaProcessing", if pairs are joined as by that. Otherwise each text of a pair
    /// has both tokens.
    const char* processor = nullptr;
  };

  std::optional<Stages> stages = {};
  std::optional<Frame> frame = {};
  /// Tokens to add, under their stated ids, which decide only their order.
  std::map<int64_t, Token> added = {};
  /// Whether the file's own added tokens are among those, where they win over `added`.
  bool adds_own_tokens = true;
  /// These are added last, unless they are there by then.
  std::vector<Token> special = {};
  bool split_special_tokens = false;
  /// No token is added from this id on, since the model could not take it.
  std::optional<int64_t> embeddings = {};
};

/// It is `json` itself, to the byte, if no id changes.
std::string changed_tokenizer_json(std::string json, std::string_view name, const TokenizerChanges& changes);

}  // namespace ramet::data
