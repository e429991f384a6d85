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

}  // namespace ramet::data
