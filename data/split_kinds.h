#pragma once

// The ways to choose the samples that are held out. Only the random one goes by their places. The others go
// by what the samples hold, so sorting a file changes nothing.

#include <ramet/data/split.h>

namespace ramet::data {

/// A hash for each sample.
using SampleHashes = std::vector<uint64_t>;

struct Share {
  double fraction = 0;
  uint64_t seed = 0;
  /// Which of the folds to hold out, from 1. With 0, there are no folds.
  int64_t fold = 0;

  int64_t folds() const;
};

SplitIndices random_split(int64_t size, const Share& share);

/// Takes the share from each stratum, as exactly as whole samples allow: those whose `keys` the seed puts
/// first.
SplitIndices stratified_split(const SampleHashes& keys, const SampleHashes& strata, const Share& share);
/// Tells which tenth of all values each one lies in.
SampleHashes strata_of_numbers(const std::vector<double>& values);

/// The seed and a group's hash alone decide its side, unless that misses the share by more than half. Folds
/// are made as equal as the groups allow.
SplitIndices group_split(const SampleHashes& groups, const Share& share);
/// Groups are held out in the order of this.
uint64_t group_rank(uint64_t group, uint64_t seed);

/// Holds out the latest samples, and never parts equal times. With `n` folds there are `n + 1` periods: fold
/// `i` trains on the first `i`, validates on the next, and leaves the rest out.
SplitIndices time_split(const std::vector<double>& times, const Share& share);

}  // namespace ramet::data
