#pragma once

#include <ramet/data/tokenizer/assembly.h>
#include <ramet/train/hugging_face/files.h>

namespace ramet::train::hugging_face {

inline constexpr const char* kClassKey = "tokenizer_class";
/// The class that reads tokenizer.json as it stands.
inline constexpr const char* kPlainClass = "PreTrainedTokenizerFast";

/// A token in the settings is its text, or an object that has that as its "content".
const std::string& content_of(const Json& token);

/// The vocabulary of WordPiece.
inline constexpr const char* kPiecesFile = "vocab.txt";
inline constexpr const char* kSentencePieceFile = "tokenizer.model";
/// Throws an `InputError` that says how to convert it.
[[noreturn]] void refuse_sentencepiece(const std::filesystem::path& file);

/// What `AutoTokenizer.from_pretrained` of Transformers 5 makes of a folder's files.
class TokenizerSettings {
 public:
  /// `files` must outlive it. Messages place them in `folder`.
  TokenizerSettings(const Files& files, std::filesystem::path folder);

  /// Those of tokenizer_config.json, with the class and the special tokens that apply, and without the long
  /// list of added tokens.
  const Json& values() const { return values_; }
  /// A tokenizer.json that gives the same ids by itself.
  std::string tokenizer_json() const;

 private:
  void read_added_tokens();
  void read_special_tokens_map();
  void read_class();
  void list_special_tokens();

  const Files& files_;
  std::filesystem::path folder_;
  Json values_;
  data::TokenizerChanges changes_;
};

}  // namespace ramet::train::hugging_face
