#pragma once

// Samples that are sequences of ids of any length, of which the loss covers some.

#include <ramet/data/dataset.h>

namespace ramet::data {

struct TokenSequence {
  std::vector<int32_t> ids = {};
  /// Where scored stretches begin and end, in turn. The last may run to the end.
  std::vector<int64_t> edges = {};

  /// Whether the model is asked to predict the id at `place`, which it never is for the first.
  bool is_scored(int64_t place) const;
  bool has_scored() const;
  /// Each id but the last is an input.
  int64_t positions() const { return std::ssize(ids) - 1; }
};

struct Sequences {
  /// Sample by sample.
  std::vector<TokenSequence> sequences = {};
  /// Whether each sample has two: the chosen, then the rejected.
  bool are_pairs = false;
  /// Each sample's `sample_key`; or none.
  std::vector<uint64_t> keys = {};
  int64_t vocab_size = 0;
};

/// A sample's "inputs" and "targets" are [positions], or [2, positions] for a pair, and padded at the end. A
/// target is the next id where that is scored, and else `kIgnoredTarget`.
DatasetPtr sequence_dataset(Sequences sequences, int64_t positions);

/// Those of a sample of such a dataset, or of a subset of one; empty for any other dataset.
std::span<const TokenSequence> sequences_of(const Dataset& dataset, int64_t index);

}  // namespace ramet::data
