#pragma once

// Which keys each query of an attention sees, for the host and for GPU kernels alike.

#include <ramet/core/kernels/attention.h>

#include <algorithm>

namespace ramet::kernels {

/// One sample's positions: a batch entry without its padding, or one packed segment. Its queries see only its
/// keys, and both start at `first`.
struct Sequence {
  int64_t batch = 0;
  int64_t first = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t number = 0;  // Among all sequences.
};

struct KeyRange {
  int64_t begin;
  int64_t end;

  RAMET_INLINE bool holds(int64_t key) const { return key >= begin && key < end; }
};

/// A GPU reports bad lengths only later, so they are clamped here to keep every access in bounds.
struct AttentionLayout {
  /// `address(tensor)` gives the elements of an int64 tensor, or null if it is undefined.
  template <class Address>
  AttentionLayout(const AttentionInputs& inputs, const Address& address)
      : count(inputs.segment_offsets.defined() ? inputs.segment_offsets.numel() - 1 : inputs.query.size(0)),
        heads(inputs.query.size(1)),
        all_queries(inputs.query.size(2)),
        all_keys(inputs.key.size(2)),
        padded_length(inputs.padded_length),
        most_queries(inputs.longest(all_queries)),
        most_keys(inputs.longest(inputs.key.size(2))),
        lowest(inputs.lowest_diagonal()),
        highest(inputs.highest_diagonal()),
        query_lengths(address(inputs.query_lengths)),
        key_lengths(address(inputs.key_lengths)),
        offsets(address(inputs.segment_offsets)) {}

  /// Queries past the reach of its last key count as padding. One beyond `count` is empty.
  RAMET_INLINE Sequence sequence(int64_t index) const {
    if (index >= count) return {};
    Sequence found{index, 0, most_queries, most_keys, index};
    if (query_lengths != nullptr) found.queries = bounded(query_lengths[index], most_queries);
    if (key_lengths != nullptr) found.keys = bounded(key_lengths[index], most_keys);
    if (offsets != nullptr) {
      const int64_t first = bounded(offsets[index], all_queries);
      const int64_t length = bounded(bounded(offsets[index + 1], all_queries) - first, most_queries);
      found = {0, first, length, length, index};
    }
    found.queries = bounded(found.keys - lowest, found.queries);
    return found.queries > 0 && found.keys > 0 ? found : Sequence();
  }

  RAMET_INLINE Sequence sequence_of(int64_t batch, int64_t query) const {
    return sequence(offsets != nullptr ? segment_of(query) : batch);
  }

  RAMET_INLINE KeyRange keys_of(const Sequence& own, int64_t query) const {
    const int64_t place = query - own.first;
    if (place < 0 || place >= own.queries) return {0, 0};
    return {own.first + bounded(place + lowest, own.keys),
            own.first + bounded(place + highest + 1, own.keys)};
  }

  /// The weight of key j takes element `first_draw` + j of dropout's draw.
  RAMET_INLINE int64_t first_draw(const Sequence& own, int64_t head, int64_t query) const {
    if (padded_length == 0) return ((own.batch * heads + head) * all_queries + query) * all_keys;
    return ((own.number * heads + head) * padded_length + query - own.first) * padded_length - own.first;
  }

  int64_t count;
  int64_t heads, all_queries, all_keys;
  int64_t padded_length;
  int64_t most_queries, most_keys;  // In one sequence.
  int64_t lowest, highest;          // Query i sees the keys from i + lowest to i + highest.
  const int64_t* query_lengths;
  const int64_t* key_lengths;
  const int64_t* offsets;

 private:
  static RAMET_INLINE int64_t bounded(int64_t value, int64_t most) {
    return std::clamp<int64_t>(value, 0, most);
  }

  /// The last segment that starts at or before `position`.
  RAMET_INLINE int64_t segment_of(int64_t position) const {
    int64_t low = 0;
    for (int64_t high = count; high - low > 1;) {
      const int64_t middle = (low + high) / 2;
      (offsets[middle] <= position ? low : high) = middle;
    }
    return low;
  }
};

}  // namespace ramet::kernels
