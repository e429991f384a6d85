#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/kernels/ordering.h>
#include <ramet/core/visit_dtype.h>

#include <numeric>

namespace ramet::cpu {
namespace {

/// No two of a row are equal, which makes any sort of them stable.
struct SortEntry {
  int64_t key;
  int64_t position;

  bool operator<(const SortEntry& other) const {
    return key < other.key || (key == other.key && position < other.position);
  }
};
using SortEntries = std::vector<SortEntry>;

/// Takes one pass for each byte in the span of the keys. `entries` are in the order of their positions.
void radix_sort(SortEntries& entries, SortEntries& spare) {
  const auto [lowest, highest] = std::ranges::minmax(entries, {}, &SortEntry::key);
  const auto base = static_cast<uint64_t>(lowest.key);
  const uint64_t span = static_cast<uint64_t>(highest.key) - base;
  spare.resize(entries.size());
  for (int shift = 0; shift < 64 && (span >> shift) != 0; shift += 8) {
    const auto digit = [=](const SortEntry& entry) {
      return static_cast<uint8_t>((static_cast<uint64_t>(entry.key) - base) >> shift);
    };
    std::array<size_t, 256> places{};
    for (const SortEntry& entry : entries) ++places[digit(entry)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (const SortEntry& entry : entries) spare[places[digit(entry)]++] = entry;
    entries.swap(spare);
  }
}

template <class KeyAt>
void sort_all(SortEntries& entries, SortEntries& spare, int64_t length, const KeyAt& key_at) {
  constexpr int64_t kFewestForRadix = 64;
  entries.resize(length);
  for (int64_t i = 0; i < length; ++i) entries[i] = {key_at(i), i};
  if (length >= kFewestForRadix) return radix_sort(entries, spare);
  std::sort(entries.begin(), entries.end());
}

/// Collects whatever beats the last of the `wanted` so far, and weeds them out when there are twice as many.
/// Most elements thus cost one comparison, and the time is linear even if each beats all before it.
template <class KeyAt>
void sort_first(SortEntries& entries, int64_t length, int64_t wanted, const KeyAt& key_at) {
  const auto weed = [&] {
    std::nth_element(entries.begin(), entries.begin() + wanted - 1, entries.end());
    entries.resize(wanted);
    return entries.back().key;
  };
  entries.resize(wanted);
  for (int64_t i = 0; i < wanted; ++i) entries[i] = {key_at(i), i};
  int64_t bar = weed();
  for (int64_t i = wanted; i < length; ++i) {
    const int64_t key = key_at(i);
    if (key >= bar) continue;
    entries.push_back({key, i});
    if (std::ssize(entries) == 2 * wanted) bar = weed();
  }
  weed();
  std::sort(entries.begin(), entries.end());
}

void sort_rows(const Tensor& positions, const Tensor& x, bool descending) {
  constexpr int64_t kCostOfElement = 16;
  constexpr int64_t kSmallShare = 16;
  if (positions.numel() == 0) return;
  const int64_t length = x.size(1);
  const int64_t wanted = positions.size(1);
  auto* results = positions.data_ptr<int64_t>();
  visit_compute(x.dtype(), [&]<class T> {
    const T* values = x.data_ptr<T>();
    parallel_for(x.device(), x.size(0), kCostOfElement * length, [&](int64_t begin, int64_t end) {
      SortEntries entries;
      SortEntries spare;
      for (int64_t row = begin; row < end; ++row) {
        const auto key_at = [descending, line = values + row * length](int64_t i) {
          return kernels::order_key(line[i], descending);
        };
        if (wanted <= length / kSmallShare) {
          sort_first(entries, length, wanted, key_at);
        } else {
          sort_all(entries, spare, length, key_at);
        }
        for (int64_t i = 0; i < wanted; ++i) results[row * wanted + i] = entries[i].position;
      }
    });
  });
}

RAMET_REGISTER_KERNEL(sort_rows, CPU, sort_rows);

}  // namespace
}  // namespace ramet::cpu
