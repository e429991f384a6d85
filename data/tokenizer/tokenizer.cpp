#include <ramet/core/check.h>
#include <ramet/data/tokenizer.h>
#include <ramet/data/tokenizer/byte_spellings.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/io/files/input_file.h>

#include <utility>

namespace ramet::data {

Tokenizer Tokenizer::bytes() {
  const auto parts = std::make_shared<TokenizerParts>();
  for (int byte = 0; byte < 256; ++byte) parts->tokens.emplace_back(1, static_cast<char>(byte));
  parts->spellings.assign(byte_spellings().begin(), byte_spellings().end());
  return Tokenizer(parts);
}

Tokenizer Tokenizer::load(const std::filesystem::path& file) {
  const io::InputFile input(file);
  check_tokenizer_limits(input.bytes(), file.string());  // Before the copy.
  return Tokenizer(std::make_shared<TokenizerParts>(
      parse_tokenizer_json(std::string(input.bytes()), file.string(), kRevision)));
}

Tokenizer Tokenizer::parse(std::string json, std::string_view name) {
  return parse(std::move(json), name, kRevision);
}

Tokenizer Tokenizer::parse(std::string json, std::string_view name, int revision) {
  if (revision < 1 || revision > kRevision) {
    fail<InputError>("{}: the tokenizer has revision {}, and this Ramet knows 1 to {}", name, revision,
                     kRevision);
  }
  check_tokenizer_limits(json, name);
  return Tokenizer(std::make_shared<TokenizerParts>(parse_tokenizer_json(std::move(json), name, revision)));
}

int64_t Tokenizer::vocab_size() const { return std::ssize(parts_->tokens); }
std::optional<int64_t> Tokenizer::end_of_text() const { return parts_->end_of_text; }
const std::string& Tokenizer::json() const { return parts_->json; }
int Tokenizer::revision() const { return parts_->revision; }
const std::vector<int64_t>& Tokenizer::prefix() const { return parts_->prefix; }
const std::vector<int64_t>& Tokenizer::suffix() const { return parts_->suffix; }

std::vector<int64_t> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  const TokenIds own = parts_->encode(text);
  std::vector<int64_t> ids;
  ids.reserve(prefix().size() + own.size() + suffix().size());
  if (add_special_tokens) ids.assign(prefix().begin(), prefix().end());
  ids.insert(ids.end(), own.begin(), own.end());
  if (add_special_tokens) ids.insert(ids.end(), suffix().begin(), suffix().end());
  return ids;
}

std::vector<int64_t> Tokenizer::encode_prompt(std::string_view text) const {
  const TokenIds own = parts_->encode(text);
  std::vector<int64_t> ids(prefix().begin(), prefix().end() - overlap(prefix(), own));
  ids.insert(ids.end(), own.begin(), own.end());
  return ids;
}

std::string_view Tokenizer::token_bytes(int64_t id) const {
  return id >= 0 && id < vocab_size() ? parts_->tokens[id] : std::string_view();
}

std::string Tokenizer::decode(std::span<const int64_t> ids) const {
  DecodeStream stream(*this);
  std::string text;
  for (const int64_t id : ids) text += stream.push(id);
  return text + stream.finish();
}

std::string DecodeStream::push(int64_t id) {
  if (const TokenizerParts& parts = TokenizerParts::of(tokenizer_); parts.decoder) {
    const bool is_known = id >= 0 && id < tokenizer_.vocab_size() && !parts.spellings[id].empty();
    return is_known ? parts.decoder->push(parts.spellings[id], pending_) : std::string();
  }
  pending_ += tokenizer_.token_bytes(id);
  size_t settled = 0;
  while (settled < pending_.size()) {
    const io::Utf8Character next = io::first_character(std::string_view(pending_).substr(settled));
    if (next.status == io::Utf8Character::Status::CutOff) break;
    settled += next.size;
  }
  std::string text = io::to_valid_utf8(std::string_view(pending_).substr(0, settled));
  pending_.erase(0, settled);
  return text;
}

std::string DecodeStream::finish() {
  const std::optional<Decoder>& decoder = TokenizerParts::of(tokenizer_).decoder;
  return decoder ? decoder->flush(pending_) : io::to_valid_utf8(std::exchange(pending_, {}));
}

}  // namespace ramet::data
