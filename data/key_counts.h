#pragma once

// Sets of the keys that `Dataset::sample_keys` gives, in bounded space.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace ramet::data {

/// The bits of a sample's key that come from its targets. The others come from its inputs.
inline constexpr uint64_t kTargetBits = 0xFFFF;

/// How often each key occurs. Of more than `kCapacity` different keys it keeps the smallest, which are a
/// uniform sample because keys are hashes (a bottom-k sketch). It is exact for every key that it `covers`.
struct KeyCounts {
  static constexpr size_t kCapacity = size_t{1} << 17;

  std::vector<uint64_t> keys = {};  ///< Ascending.
  std::vector<int64_t> counts = {};
  uint64_t limit = UINT64_MAX;  ///< Larger keys were dropped.

  static KeyCounts of(std::span<const uint64_t> keys);

  bool covers(uint64_t key) const { return key <= limit; }
  /// The share of all keys that it covers.
  double coverage() const { return (static_cast<double>(limit) + 1) * 0x1p-64; }
  std::optional<size_t> find(uint64_t key) const;
  /// The sum of the counts.
  int64_t total() const;
  /// The counts of the samples' inputs, whatever their targets.
  KeyCounts by_inputs() const;
  /// Every key of either, with the larger of its counts.
  KeyCounts merged(const KeyCounts& other) const;
  KeyCounts without(std::span<const uint64_t> dropped) const;

  friend bool operator==(const KeyCounts&, const KeyCounts&) = default;
};

}  // namespace ramet::data
