#pragma once

#include <ramet/data/split.h>

namespace ramet::data {

/// As `hold_out`, but each stratum gives its share, to within one sample, and keeps one to train on if it
/// can. `strata` has a small number for each sample.
Split hold_out_stratified(const DatasetPtr& dataset, std::span<const int32_t> strata, double fraction,
                          uint64_t seed);

}  // namespace ramet::data
