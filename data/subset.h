#pragma once

#include <ramet/data/split.h>

namespace ramet::data {

/// The dataset of which the two sides are complementary `subset`s, or null.
DatasetPtr whole_of(const Split& split);

/// The dataset that a sample of any depth of `subset`s lies in, and its index there.
std::pair<const Dataset*, int64_t> place_in_whole(const Dataset& dataset, int64_t index);
/// `dataset` or, if that is a `subset`, the one that has its samples.
DatasetPtr origin_of(const DatasetPtr& dataset);

/// Validates on the samples that `held_out` marks, and trains on the others.
Split split_by(const DatasetPtr& whole, const std::vector<bool>& held_out);
/// Samples on neither side are left out of `whole_of` the result. An empty validation side is null.
Split split_by(const DatasetPtr& whole, const SplitIndices& sides);
/// Which samples of `whole_of(split)` are held out; empty if that is null.
std::vector<bool> held_out_marks(const Split& split);

/// The same dataset, with a hash of each sample's group.
DatasetPtr with_groups(const DatasetPtr& dataset, std::vector<uint64_t> groups);
/// Those of such a dataset, or of any depth of `subset`s of one; else none.
std::vector<uint64_t> groups_of(const DatasetPtr& dataset);

}  // namespace ramet::data
