#include <ramet/core/check.h>
#include <ramet/data/tokenizer.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/io/input_file.h>
#include <ramet/io/json_limits.h>

#include <utility>

namespace ramet::data {

namespace {

void check_limits(std::string_view json, std::string_view name) {
  constexpr io::JsonLimits kLimits{.bytes = size_t{100} << 20, .values = 8'000'000};
  if (const std::optional<std::string> problem = io::exceeded_limit(json, kLimits))
    fail<InputError>("{}: {}", name, *problem);
}

/// Takes one text through the stages.
class Encoder {
 public:
  Encoder(const TokenizerParts& parts, std::vector<int64_t>& ids) : parts_(parts), ids_(ids) {}

  void encode(std::string_view text) {
    parts_.verbatim_tokens.split(text, ids_, [&](std::string_view raw) {
      parts_.normalized_tokens.split(parts_.normalize(raw), ids_,
                                     [&](std::string_view plain) { split(plain, 0); });
    });
  }

 private:
  void split(std::string_view text, size_t stage) {
    if (stage == parts_.splitters.size()) return encode_word(text);
    parts_.splitters[stage].split(text, [&](std::string_view piece) { split(piece, stage + 1); });
  }

  /// Most words have occurred before, and their ids are copied from there.
  void encode_word(std::string_view word) {
    const auto [entry, is_new] = seen_.try_emplace(std::string(word), ids_.size(), 0);
    auto& [first, end] = entry->second;
    if (is_new) {
      parts_.bpe->encode(word, ids_);
      end = ids_.size();
    } else {
      for (size_t i = first; i < end; ++i) ids_.push_back(ids_[i]);
    }
  }

  const TokenizerParts& parts_;
  std::vector<int64_t>& ids_;
  std::unordered_map<std::string, std::pair<size_t, size_t>> seen_;
};

}  // namespace

std::string TokenizerParts::normalize(std::string_view text) const {
  std::string result(text);
  for (const io::NormalForm form : normal_forms) result = io::normalize(result, form);
  return result;
}

Tokenizer Tokenizer::bytes() {
  const auto parts = std::make_shared<TokenizerParts>();
  for (int byte = 0; byte < 256; ++byte) parts->tokens.emplace_back(1, static_cast<char>(byte));
  return Tokenizer(parts);
}

Tokenizer Tokenizer::load(const std::filesystem::path& file) {
  const io::InputFile input(file);
  check_limits(input.bytes(), file.string());  // Before the copy.
  return Tokenizer(
      std::make_shared<TokenizerParts>(parse_tokenizer_json(std::string(input.bytes()), file.string())));
}

Tokenizer Tokenizer::parse(std::string json, std::string_view name) {
  check_limits(json, name);
  return Tokenizer(std::make_shared<TokenizerParts>(parse_tokenizer_json(std::move(json), name)));
}

int64_t Tokenizer::vocab_size() const { return std::ssize(parts_->tokens); }
std::optional<int64_t> Tokenizer::end_of_text() const { return parts_->end_of_text; }
const std::string& Tokenizer::json() const { return parts_->json; }
const std::vector<int64_t>& Tokenizer::prefix() const { return parts_->prefix; }
const std::vector<int64_t>& Tokenizer::suffix() const { return parts_->suffix; }

std::vector<int64_t> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  if (!parts_->bpe) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    return {bytes, bytes + text.size()};
  }
  if (const size_t valid = io::valid_utf8_size(text); valid < text.size()) {
    fail<InputError>("the text to tokenize is not UTF-8 from byte {} on", valid);
  }
  std::vector<int64_t> ids;
  if (add_special_tokens) ids = prefix();
  Encoder(*parts_, ids).encode(text);
  if (add_special_tokens) ids.insert(ids.end(), suffix().begin(), suffix().end());
  return ids;
}

std::string_view Tokenizer::token_bytes(int64_t id) const {
  return id >= 0 && id < vocab_size() ? parts_->tokens[id] : std::string_view();
}

std::string Tokenizer::decode(std::span<const int64_t> ids) const {
  std::string bytes;
  for (const int64_t id : ids) bytes += token_bytes(id);
  return io::to_valid_utf8(bytes);
}

std::string DecodeStream::push(int64_t id) {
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

std::string DecodeStream::finish() { return io::to_valid_utf8(std::exchange(pending_, {})); }

}  // namespace ramet::data
