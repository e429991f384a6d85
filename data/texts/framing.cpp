#include <ramet/core/check.h>
#include <ramet/data/texts/framing.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/io/text/characters.h>

#include <array>

namespace ramet::data {
namespace {

constexpr int32_t kLargestType = 255;

int64_t added_tokens(const TokenizerParts& parts, size_t texts) {
  return texts == 2 ? std::ssize(parts.pair) - 2 : std::ssize(parts.prefix) + std::ssize(parts.suffix);
}

/// The shorter text stays whole if it needs no more than half of the room. An odd token goes to the longer.
std::array<int64_t, 2> kept_sizes(int64_t first, int64_t second, int64_t room) {
  if (first + second <= room) return {first, second};
  const int64_t shorter = std::min({first, second, room / 2});
  return first > second ? std::array{room - shorter, shorter} : std::array{shorter, room - shorter};
}

std::string as_prepared(const Framing& framing, std::string_view text, bool is_first) {
  std::string whole = (is_first ? framing.prompt : "") + std::string(text);
  if (!framing.lowercase) return whole;
  std::string lowered;
  io::for_each_character(whole, [&](char32_t code, std::string_view) { lowered += io::lower_case(code); });
  return lowered;
}

}  // namespace

void check_framing(const Framing& framing, size_t texts) {
  const TokenizerParts& parts = TokenizerParts::of(framing.tokenizer);
  if (texts == 2 &&
      (parts.pair.empty() || std::ranges::max(parts.pair, {}, &PairPiece::type).type > kLargestType))
    fail<InputError>("the tokenizer's post_processor has no template for pairs that Ramet reads");
  if (const int64_t added = added_tokens(parts, texts);
      framing.context < added + static_cast<int64_t>(texts)) {
    fail<InputError>("a context of {} tokens leaves no room for {} beside the {} that the tokenizer adds",
                     framing.context, texts == 2 ? "two texts" : "a text", added);
  }
}

bool pairs_have_types(const Tokenizer& tokenizer) {
  return std::ranges::any_of(TokenizerParts::of(tokenizer).pair, &PairPiece::type);
}

FramedText frame(const Framing& framing, std::span<const std::string_view> texts) {
  const TokenizerParts& parts = TokenizerParts::of(framing.tokenizer);
  FramedText result;
  const TokenFilter unless_special = [&](int32_t id) {
    result.spells_special |= parts.special_ids.contains(id);
    return !parts.special_ids.contains(id);
  };
  std::array<TokenIds, 2> own;
  for (size_t i = 0; i < texts.size(); ++i) {
    own.at(i) = parts.encode(as_prepared(framing, texts[i], i == 0), Follows::Nothing, unless_special);
    result.own += std::ssize(own[i]);
    if (parts.word_piece) result.unknown += std::ranges::count(own[i], parts.word_piece->unknown());
  }
  const int64_t added = added_tokens(parts, texts.size());
  result.whole_size = result.own + added;
  const std::array<int64_t, 2> kept =
      kept_sizes(std::ssize(own[0]), std::ssize(own[1]), framing.context - added);

  const auto append = [&](const auto& ids, int32_t type) {
    for (const int64_t id : ids)
      result.tokens.push_back({static_cast<uint32_t>(id), static_cast<uint32_t>(type)});
  };
  const auto part_of = [&](size_t i) {
    return framing.cuts_start ? std::span(own[i]).last(kept[i]) : std::span(own[i]).first(kept[i]);
  };
  result.tokens.reserve(added + kept[0] + kept[1]);
  if (texts.size() == 1) {
    append(parts.prefix, 0);
    append(part_of(0), 0);
    append(parts.suffix, 0);
    return result;
  }
  for (const auto& [id, type] : parts.pair) {
    if (id >= 0) append(std::array{id}, type);
    if (id < 0) append(part_of(id == PairPiece::kFirst ? 0 : 1), type);
  }
  return result;
}

}  // namespace ramet::data
