#include <ramet/data/text/passages.h>

#include <algorithm>

namespace ramet::data {
namespace {

/// Long enough that different texts seldom share one, even with a token for each byte.
constexpr int64_t kPassageTokens = 64;
constexpr int64_t kBlockTokens = 1 << 16;
/// The hash is a polynomial in this number, so it can roll along a text (Rabin and Karp).
constexpr uint64_t kBase = 0x9E3779B97F4A7C15;

uint64_t extended(uint64_t hash, int64_t id) { return (hash + id + 1) * kBase; }

std::vector<int64_t> block_of(const Corpus& text, int64_t first, int64_t end) {
  std::vector<int64_t> ids(std::min(kBlockTokens, end - first));
  text.copy({first, std::ssize(ids)}, ids.data());
  return ids;
}

uint64_t hash_of(const Corpus& text, Range range) {
  uint64_t hash = 0;
  const int64_t end = range.first + range.count;
  for (int64_t first = range.first; first < end; first += kBlockTokens) {
    for (const int64_t id : block_of(text, first, end)) hash = extended(hash, id);
  }
  return hash;
}

/// Gives `accept` the hash of the `length` tokens from each place on. Returns the first place that it takes.
template <class Accept>
std::optional<int64_t> roll(const Corpus& text, int64_t length, const Accept& accept) {
  if (length > text.size()) return std::nullopt;
  uint64_t oldest = 1;
  for (int64_t i = 0; i < length; ++i) oldest *= kBase;
  uint64_t hash = hash_of(text, {0, length});
  if (accept(hash)) return 0;
  for (int64_t first = 0; first < text.size() - length; first += kBlockTokens) {
    const std::vector<int64_t> leaving = block_of(text, first, text.size() - length);
    const std::vector<int64_t> entering = block_of(text, first + length, text.size());
    for (int64_t i = 0; i < std::ssize(leaving); ++i) {
      hash = extended(hash - (leaving[i] + 1) * oldest, entering[i]);
      if (accept(hash)) return first + i + 1;
    }
  }
  return std::nullopt;
}

/// Text that is appended may change the last tokens before it, so a stretch's hash leaves those out.
int64_t hashed_tokens(int64_t tokens) {
  constexpr int64_t kUnsettled = 4;
  return tokens - std::min(kUnsettled, tokens / 2);
}

}  // namespace

Passages Passages::of(const Corpus& text) {
  constexpr int64_t kMostPassages = 1 << 15;
  const int64_t stride = std::max(kPassageTokens, text.size() / kMostPassages);
  std::vector<uint64_t> hashes;
  for (int64_t first = 0; first + kPassageTokens <= text.size(); first += stride)
    hashes.push_back(hash_of(text, {first, kPassageTokens}));
  return {KeyCounts::of(hashes), stride};
}

Passages Passages::merged(const Passages& other) const {
  return {hashes.merged(other.hashes), std::max(stride, other.stride)};
}

double Passages::share_of(const Corpus& text) const {
  constexpr int64_t kMostPieces = 64;
  constexpr int64_t kPieceTokens = 1 << 18;
  // A table of the hashes' first bits answers nearly every look-up from the processor's cache.
  constexpr int kFilterBits = 22;
  if (hashes.keys.empty() || text.size() < kPassageTokens) return 0;
  std::vector<bool> filter(size_t{1} << kFilterBits);
  for (const uint64_t hash : hashes.keys) filter[hash >> (64 - kFilterBits)] = true;

  std::vector<bool> seen(hashes.keys.size());
  double places = 0;
  const int64_t step = std::max(kPieceTokens, text.size() / kMostPieces);
  for (int64_t first = 0; first < text.size(); first += step) {
    roll(text.slice({first, std::min(kPieceTokens, text.size() - first)}), kPassageTokens,
         [&](uint64_t hash) {
           ++places;
           if (!filter[hash >> (64 - kFilterBits)]) return false;
           if (const std::optional<size_t> place = hashes.find(hash)) seen[*place] = true;
           return false;
         });
  }
  const auto found = static_cast<double>(std::count(seen.begin(), seen.end(), true));
  // One passage of a sparse sample may be a common phrase, and says nothing of the text around it.
  if (found < 2 && stride > kPassageTokens) return 0;
  return std::min(1.0, found * static_cast<double>(stride) / hashes.coverage() / places);
}

Stretch Stretch::of(const Corpus& text) {
  return {text.size(), hash_of(text, {0, hashed_tokens(text.size())})};
}

std::optional<Corpus> Stretch::find_in(const Corpus& text) const {
  if (tokens <= 0) return std::nullopt;
  const std::optional<int64_t> first =
      roll(text, hashed_tokens(tokens), [&](uint64_t found) { return found == hash; });
  if (!first) return std::nullopt;
  return text.slice({*first, std::min(tokens, text.size() - *first)});
}

}  // namespace ramet::data
