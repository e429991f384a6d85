#include <ramet/core/check.h>
#include <ramet/data/tokenizer/byte_spellings.h>
#include <ramet/data/tokenizer/parts.h>

#include <utility>

namespace ramet::data {

namespace {

/// Takes one text through the stages.
class Encoder {
 public:
  Encoder(const TokenizerParts& parts, bool continues, TokenIds& ids)
      : parts_(parts), continues_(continues), ids_(ids) {}

  void encode(std::string_view text) {
    parts_.verbatim_tokens.split(text, ids_, [&](std::string_view raw) {
      std::string normal;
      if (!parts_.normal_forms.empty()) raw = normal = parts_.normalize(raw);
      parts_.normalized_tokens.split(raw, ids_, [&](std::string_view plain) { split(plain, 0); });
    });
  }

 private:
  void split(std::string_view text, size_t stage) {
    if (stage == parts_.splitters.size()) return split_words(text);
    parts_.splitters[stage].split(text, [&](std::string_view piece) { split(piece, stage + 1); });
  }

  void split_words(std::string_view text) {
    const bool is_inside = std::exchange(continues_, false) && ids_.empty();
    std::string spaced;
    if (parts_.add_prefix_space && !is_inside && !text.starts_with(' '))
      text = spaced.append(" ").append(text);
    const auto take = [&](std::string_view word) {
      if (parts_.spelled_splitters.empty()) return encode_word(word);
      split_spelled(spelling_of(word), 0);
    };
    if (!parts_.words) return take(text);
    parts_.words->split(text, take);
  }

  void split_spelled(std::string_view spelling, size_t stage) {
    if (stage == parts_.spelled_splitters.size()) return encode_word(*spelled_bytes(spelling));
    parts_.spelled_splitters[stage].split(spelling,
                                          [&](std::string_view piece) { split_spelled(piece, stage + 1); });
  }

  /// Most short words have occurred before, and their ids are copied from there.
  void encode_word(std::string_view word) {
    constexpr size_t kLongestKept = 256;
    constexpr size_t kMostKept = 1 << 16;
    if (word.size() > kLongestKept) return parts_.bpe->encode(word, ids_);
    if (seen_.size() == kMostKept) seen_.clear();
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
  bool continues_;
  TokenIds& ids_;
  std::unordered_map<std::string, std::pair<size_t, size_t>> seen_;
};

/// The ids of `text` up to its last token that is more than white space.
std::span<const int32_t> trimmed(std::span<const int32_t> text, const TokenizerParts& parts) {
  const auto is_space = [&](int32_t id) {
    return parts.tokens[id].find_first_not_of(" \t\r\n") == std::string::npos;
  };
  while (!text.empty() && is_space(text.back())) text = text.first(text.size() - 1);
  return text;
}

}  // namespace

std::string TokenizerParts::normalize(std::string_view text) const {
  std::string result(text);
  for (const io::NormalForm form : normal_forms) result = io::normalize(result, form);
  return result;
}

TokenIds TokenizerParts::encode(std::string_view text, bool continues) const {
  if (!bpe) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    return {bytes, bytes + text.size()};
  }
  if (const size_t valid = io::valid_utf8_size(text); valid < text.size()) {
    fail<InputError>("the text to tokenize is not UTF-8 from byte {} on", valid);
  }
  TokenIds ids;
  ids.reserve(text.size());  // Pages that stay unused cost nothing, while growing would copy.
  Encoder(*this, continues && revision > 1, ids).encode(text);
  return ids;
}

TokenIds TokenizerParts::missing_prefix(const TokenIds& text) const {
  return {prefix.begin(), prefix.end() - (revision == 1 ? 0 : overlap(prefix, text))};
}

TokenIds TokenizerParts::missing_suffix(const TokenIds& text) const {
  return {suffix.begin() + (revision == 1 ? 0 : overlap(trimmed(text, *this), suffix)), suffix.end()};
}

bool TokenizerParts::starts_with(const TokenIds& text, int64_t id) const {
  return revision > 1 && !text.empty() && text.front() == id;
}

bool TokenizerParts::ends_with(const TokenIds& text, int64_t id) const {
  if (revision == 1 || !bpe || text.empty()) return false;
  const std::span<const int32_t> visible = trimmed(text, *this);
  return text.back() == id || (!visible.empty() && visible.back() == id);
}

}  // namespace ramet::data
