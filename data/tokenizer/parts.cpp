#include <ramet/core/check.h>
#include <ramet/data/tokenizer/byte_spellings.h>
#include <ramet/data/tokenizer/parts.h>

#include <utility>

namespace ramet::data {

namespace {

/// Takes one text through the stages.
class Encoder {
 public:
  Encoder(const TokenizerParts& parts, Follows follows, TokenIds& ids)
      : parts_(parts), follows_(follows), ids_(ids) {}

  void encode(std::string_view text, const TokenFilter& counts) {
    parts_.verbatim_tokens.split(
        text, ids_,
        [&](std::string_view raw) {
          const bool is_first = raw.begin() == text.begin();
          std::string normal;
          if (!parts_.normalizers.empty())
            raw = normal = parts_.normalize(raw, is_first && follows_ == Follows::Text);
          start_ = is_first && follows_ == Follows::Nothing ? std::to_address(raw.begin()) : nullptr;
          parts_.normalized_tokens.split(raw, ids_, [&](std::string_view plain) { split(plain, 0); }, counts);
        },
        counts);
  }

 private:
  void split(std::string_view text, size_t stage) {
    if (stage < parts_.splitters.size())
      return parts_.splitters[stage].split(text, [&](std::string_view piece) { split(piece, stage + 1); });
    const bool is_inside = std::exchange(follows_, Follows::AddedToken) == Follows::Text && ids_.empty();
    if (parts_.metaspace) return mark_spaces(text, is_inside);
    split_words(text, is_inside);
  }

  void mark_spaces(std::string_view text, bool is_inside) {
    const auto& [mark, scheme] = *parts_.metaspace;
    const bool is_due = scheme == Metaspace::Scheme::Always
                            ? !is_inside
                            : scheme == Metaspace::Scheme::First && std::to_address(text.begin()) == start_;
    std::string marked = is_due && !text.starts_with(' ') && !text.starts_with(mark) ? mark : "";
    for (const char& byte : text) marked += byte == ' ' ? std::string_view(mark) : std::string_view(&byte, 1);
    split_spelled(marked, 0);
  }

  void split_words(std::string_view text, bool is_inside) {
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
    if (stage == parts_.spelled_splitters.size())
      return parts_.metaspace ? encode_word(spelling) : encode_word(*spelled_bytes(spelling));
    parts_.spelled_splitters[stage].split(spelling,
                                          [&](std::string_view piece) { split_spelled(piece, stage + 1); });
  }

  /// Most short words have occurred before, and their ids are copied from there.
  void encode_word(std::string_view word) {
    constexpr size_t kLongestKept = 256;
    constexpr size_t kMostKept = 1 << 16;
    if (parts_.word_piece) return parts_.word_piece->encode(word, ids_);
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
  Follows follows_;
  /// Where the whole text starts, while the stretch with that place is being split.
  const char* start_ = nullptr;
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

/// Steps that each lengthen a text could together fill any memory.
void check_growth(size_t before, size_t after) {
  constexpr size_t kMostGrowth = 32;
  if (after > kMostGrowth * before)
    fail<InputError>("the normalizer makes a text more than {} times as long, which is the limit",
                     kMostGrowth);
}

std::string replaced(std::string_view text, const Replace& step, size_t first_size) {
  std::string result;
  size_t done = 0;
  step.pattern.find_all(text, [&](size_t start, size_t end) {
    result.append(text.substr(done, start - done)).append(step.content);
    check_growth(first_size, result.size());
    done = end;
  });
  return result.append(text.substr(done));
}

}  // namespace

std::string TokenizerParts::normalize(std::string_view text, bool continues) const {
  std::string result(text);
  for (const Normalizer& step : normalizers) {
    if (result.empty()) break;
    if (const auto* form = std::get_if<io::NormalForm>(&step)) result = io::normalize(result, *form);
    if (const auto* replace = std::get_if<Replace>(&step)) result = replaced(result, *replace, text.size());
    if (const auto* bert = std::get_if<BertNormalizer>(&step)) result = (*bert)(result);
    if (const auto* prepend = std::get_if<Prepend>(&step); prepend && !continues)
      result.insert(0, prepend->text);
    check_growth(text.size(), result.size());
  }
  return result;
}

TokenIds TokenizerParts::encode_after(const TokenIds& before, std::string_view text) const {
  if (before.empty()) return encode(text, Follows::Nothing);
  return encode(text, added_ids.contains(before.back()) ? Follows::AddedToken : Follows::Text);
}

TokenIds TokenizerParts::encode(std::string_view text, Follows follows, const TokenFilter& counts) const {
  if (is_bytes()) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    return {bytes, bytes + text.size()};
  }
  if (const size_t valid = io::valid_utf8_size(text); valid < text.size()) {
    fail<InputError>("the text to tokenize is not UTF-8 from byte {} on", valid);
  }
  TokenIds ids;
  ids.reserve(text.size());  // Pages that stay unused cost nothing, while growing would copy.
  Encoder(*this, revision > 1 ? follows : Follows::Nothing, ids).encode(text, counts);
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
  if (revision == 1 || is_bytes() || text.empty()) return false;
  const std::span<const int32_t> visible = trimmed(text, *this);
  return text.back() == id || (!visible.empty() && visible.back() == id);
}

}  // namespace ramet::data
