#include <ramet/data/key_counts.h>

#include <algorithm>
#include <functional>
#include <numeric>

namespace ramet::data {
namespace {

using Entry = std::pair<uint64_t, int64_t>;

void append_entries(const KeyCounts& set, std::vector<Entry>& entries) {
  for (size_t i = 0; i < set.keys.size(); ++i) entries.emplace_back(set.keys[i], set.counts[i]);
}

/// Sorts `entries`, combines the counts of equal keys, and keeps what fits.
template <class Combine>
KeyCounts collect(std::vector<Entry> entries, uint64_t limit, const Combine& combine) {
  std::ranges::sort(entries, {}, &Entry::first);
  KeyCounts set{.limit = limit};
  for (const auto& [key, count] : entries) {
    if (!set.covers(key)) break;
    if (!set.keys.empty() && set.keys.back() == key) {
      set.counts.back() = combine(set.counts.back(), count);
      continue;
    }
    set.keys.push_back(key);
    set.counts.push_back(count);
    // The limit never parts two samples that have the same inputs.
    if (set.keys.size() == KeyCounts::kCapacity) set.limit = key | kTargetBits;
  }
  return set;
}

}  // namespace

KeyCounts KeyCounts::of(std::span<const uint64_t> keys) {
  // Keys are uniform, so a first guess at the limit spares sorting all of them.
  constexpr double kMargin = 1.1;
  const double share = kMargin * kCapacity / static_cast<double>(std::max<size_t>(keys.size(), 1));
  uint64_t guess = share < 1 ? static_cast<uint64_t>(share * 0x1p64) | kTargetBits : UINT64_MAX;
  KeyCounts set;
  for (uint64_t first = 0;; first = guess + 1, guess = guess > UINT64_MAX / 2 ? UINT64_MAX : 2 * guess + 1) {
    std::vector<Entry> entries;
    append_entries(set, entries);
    for (const uint64_t key : keys) {
      if (key >= first && key <= guess) entries.emplace_back(key, 1);
    }
    set = collect(std::move(entries), UINT64_MAX, std::plus());
    if (set.keys.size() >= kCapacity || guess == UINT64_MAX) return set;
  }
}

std::optional<size_t> KeyCounts::find(uint64_t key) const {
  if (!covers(key)) return std::nullopt;
  const auto place = std::ranges::lower_bound(keys, key);
  return place != keys.end() && *place == key ? std::optional<size_t>(place - keys.begin()) : std::nullopt;
}

int64_t KeyCounts::total() const { return std::reduce(counts.begin(), counts.end()); }

KeyCounts KeyCounts::by_inputs() const {
  std::vector<Entry> entries;
  append_entries(*this, entries);
  for (Entry& entry : entries) entry.first &= ~kTargetBits;
  return collect(std::move(entries), limit, std::plus());
}

KeyCounts KeyCounts::merged(const KeyCounts& other) const {
  if (keys.empty()) return other;
  std::vector<Entry> entries;
  append_entries(*this, entries);
  append_entries(other, entries);
  return collect(std::move(entries), std::min(limit, other.limit), std::ranges::max);
}

KeyCounts KeyCounts::without(std::span<const uint64_t> dropped) const {
  if (keys.empty()) return *this;
  std::vector<Entry> entries;
  append_entries(*this, entries);
  for (const uint64_t key : dropped) {
    if (const std::optional<size_t> place = find(key)) entries[*place].second = 0;
  }
  std::erase_if(entries, [](const Entry& entry) { return entry.second == 0; });
  return collect(std::move(entries), limit, std::plus());
}

}  // namespace ramet::data
