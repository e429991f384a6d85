#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::data {

struct TokenizerParts;

/// Turns text into ids and back. Copies are cheap, and threads may share one.
class Tokenizer {
 public:
  /// Rises when a mend makes the same file and text give other ids. In revision 1, patterns have Perl's
  /// meaning, and datasets add their special tokens and spaces whatever the text already has.
  static constexpr int kRevision = 2;

  /// Each byte is its own id.
  static Tokenizer bytes();
  /// Byte-level or byte-fallback BPE from a Hugging Face `tokenizer.json`. A setting that is not implemented
  /// is an `InputError` that names it.
  static Tokenizer load(const std::filesystem::path& file);
  /// The same from the content of such a file, which messages call `name`.
  static Tokenizer parse(std::string json, std::string_view name = "tokenizer.json");
  /// The same as an earlier revision read it, for a run that was begun then.
  static Tokenizer parse(std::string json, std::string_view name, int revision);

  /// One more than the largest id.
  int64_t vocab_size() const;
  /// The id of `<|endoftext|>`, `<|end_of_text|>` or `</s>`.
  std::optional<int64_t> end_of_text() const;
  /// What `parse` was given; empty for `bytes`.
  const std::string& json() const;
  int revision() const;

  /// With `add_special_tokens`, the ids are framed as the file says, for example by one that begins a text.
  /// BPE takes valid UTF-8 only.
  std::vector<int64_t> encode(std::string_view text, bool add_special_tokens = true) const;
  /// For a text that a model is to continue: with `prefix`, unless the text starts with that, and no
  /// `suffix`.
  std::vector<int64_t> encode_prompt(std::string_view text) const;
  /// Always valid UTF-8, with U+FFFD for bytes that are not. Special tokens are written out.
  std::string decode(std::span<const int64_t> ids) const;
  /// These may be a part of a character. An id outside the vocabulary, as a padded model has, has none.
  std::string_view token_bytes(int64_t id) const;

  /// The ids that `add_special_tokens` puts before a text, and those after it.
  const std::vector<int64_t>& prefix() const;
  const std::vector<int64_t>& suffix() const;

 private:
  friend struct TokenizerParts;

  explicit Tokenizer(std::shared_ptr<const TokenizerParts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const TokenizerParts> parts_;
};

/// Decodes ids as they come. The pieces add up to what `Tokenizer::decode` gives.
class DecodeStream {
 public:
  explicit DecodeStream(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  /// The characters that `id` completes; there may be none.
  std::string push(int64_t id);
  /// What is still held back, with U+FFFD for an incomplete character. Later ids continue the same text.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  std::string pending_;
};

}  // namespace ramet::data
