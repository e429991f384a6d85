#include <ramet/core/check.h>
#include <ramet/data/tokenizer/bpe.h>
#include <ramet/data/tokenizer/decoder.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <queue>
#include <utility>

namespace ramet::data {

namespace {

uint64_t pair_key(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

/// The units of a long word that are merged at a time, few enough for the processor's cache.
constexpr size_t kWindow = 1024;
/// How many tokens back a window may have to reach.
constexpr size_t kLongestReach = 1 << 16;

}  // namespace

Bpe::Bpe(std::unordered_map<std::string, int32_t> vocabulary, const Options& options)
    : vocabulary_(std::move(vocabulary)), options_(options) {
  for (size_t byte = 0; byte < byte_ids_.size(); ++byte) {
    const int32_t id = find(std::string(1, static_cast<char>(byte)));
    byte_ids_[byte] = id == kNone && !options.of_characters ? options.unknown : id;
    fallback_ids_[byte] = options.byte_fallback ? find(byte_token(static_cast<int>(byte))) : kNone;
  }
}

int32_t Bpe::find(const std::string& bytes) const {
  const auto found = vocabulary_.find(bytes);
  return found == vocabulary_.end() ? kNone : found->second;
}

void Bpe::add_merge(int32_t left, int32_t right, int32_t result) {
  merges_[pair_key(left, right)] = {next_rank_++, result};
}

std::vector<int32_t> Bpe::character_ids(std::string_view word) const {
  const auto fallback_id = [&](unsigned char byte) { return fallback_ids_[byte]; };
  std::vector<int32_t> ids;
  // As in `tokenizers`, the unknown token waits for the next known character, while bytes overtake it.
  bool is_unknown_due = false;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, io::first_character(word).size);
    word.remove_prefix(character.size());
    const int32_t id = character.size() == 1 ? id_of(character[0]) : find(std::string(character));
    if (id != kNone) {
      if (std::exchange(is_unknown_due, false)) ids.push_back(options_.unknown);
      ids.push_back(id);
    } else if (std::ranges::count(character, kNone, fallback_id) == 0) {
      std::ranges::transform(character, std::back_inserter(ids), fallback_id);
    } else if (options_.unknown != kNone) {
      if (std::exchange(is_unknown_due, true) && !options_.fuse_unknown) ids.push_back(options_.unknown);
    }
  }
  if (is_unknown_due) ids.push_back(options_.unknown);
  return ids;
}

template <class Unit>
std::vector<Bpe::Symbol> Bpe::merge(std::span<const Unit> units) const {
  if (units.size() > std::numeric_limits<int32_t>::max())
    fail<InputError>("the text has a word of {} bytes, which is too long to tokenise", units.size());
  constexpr Merge kNoMerge{kNone, kNone};
  std::vector<Symbol> symbols;
  symbols.reserve(units.size());
  for (uint32_t start = 0; start < units.size(); ++start) {
    const int32_t id = id_of(units[start]);
    const auto position = static_cast<int32_t>(symbols.size());
    if (id != kNone) symbols.push_back({id, position - 1, position + 1, start, kNoMerge});
  }
  const auto count = static_cast<int32_t>(symbols.size());

  // A candidate is a rank and a position in one number.
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> candidates;
  const auto consider = [&](int32_t position) {
    if (position < 0) return;
    Symbol& left = symbols[position];
    const auto found =
        left.next == count ? merges_.end() : merges_.find(pair_key(left.id, symbols[left.next].id));
    left.with_next = found == merges_.end() ? kNoMerge : found->second;
    if (found != merges_.end()) candidates.push(pair_key(left.with_next.rank, position));
  };
  for (int32_t position = 0; position < count; ++position) consider(position);

  while (!candidates.empty()) {
    const auto rank = static_cast<int32_t>(candidates.top() >> 32);
    const auto position = static_cast<int32_t>(candidates.top());
    candidates.pop();
    Symbol& left = symbols[position];
    if (left.id == kNone || left.with_next.rank != rank) continue;  // One of the two has changed since.
    Symbol& right = symbols[left.next];
    left.id = left.with_next.result;
    left.next = right.next;
    right.id = kNone;
    if (left.next < count) symbols[left.next].previous = position;
    consider(left.previous);
    consider(position);
  }
  std::erase_if(symbols, [](const Symbol& symbol) { return symbol.id == kNone; });
  return symbols;
}

// Tokens are the encoding of their text exactly if each two neighbours are the encoding of theirs. So the
// next window is merged together with the last few tokens, and if the first of those comes out unchanged, all
// before it stands as well.
template <class Unit>
bool Bpe::encode_by_windows(std::span<const Unit> word, std::vector<int32_t>& ids) const {
  const size_t first_id = ids.size();
  std::deque<size_t> starts;  // Of the last tokens.
  size_t reach = 8;
  for (size_t done = 0; done < word.size();) {
    const size_t count = ids.size() - first_id;
    const size_t reopened = std::min(reach, count);
    if (reopened > starts.size()) return false;
    const size_t from = reopened == count ? 0 : starts[starts.size() - reopened];
    const size_t end = std::min(word.size(), done + std::max(kWindow, done - from));
    const std::vector<Symbol> tokens = merge(word.subspan(from, end - from));
    const bool holds =
        reopened == count || (tokens.size() > 1 && tokens[0].id == ids[ids.size() - reopened] &&
                              from + tokens[1].start == starts[starts.size() - reopened + 1]);
    if (!holds) {
      reach *= 2;
      continue;
    }
    ids.resize(ids.size() - reopened);
    starts.resize(starts.size() - reopened);
    for (const Symbol& token : tokens) {
      ids.push_back(token.id);
      starts.push_back(from + token.start);
    }
    while (starts.size() > kLongestReach) starts.pop_front();
    done = end;
  }
  return true;
}

template <class Unit>
void Bpe::encode_units(std::span<const Unit> word, std::vector<int32_t>& ids) const {
  const size_t first_id = ids.size();
  if (word.size() > kWindow && encode_by_windows(word, ids)) return;
  ids.resize(first_id);
  for (const Symbol& token : merge(word)) ids.push_back(token.id);
}

void Bpe::encode(std::string_view word, std::vector<int32_t>& ids) const {
  if (const int32_t whole = options_.whole_words ? find(std::string(word)) : kNone; whole != kNone) {
    ids.push_back(whole);
  } else if (options_.of_characters) {
    encode_units<int32_t>(character_ids(word), ids);
  } else {
    encode_units<char>(word, ids);
  }
}

}  // namespace ramet::data
