#pragma once

// A split by group keeps whole groups out of training, so a new sample of a trained group is not held out.

#include <ramet/train/run/sample_record.h>

namespace ramet::train {

/// The groups of `dataset`, each once; none if it knows none.
data::KeyCounts group_set(const data::DatasetPtr& dataset);

/// The samples of `validation` whose groups are among `trained`.
data::Overlap in_groups(const data::DatasetPtr& validation, const data::KeyCounts& trained);

/// Marks about `wanted` samples in groups that `earlier` never trained on: those that have samples that it
/// `held` out, then new ones. `is_trained` marks the samples that are known to have been trained on.
std::vector<bool> choose_untrained_groups(const std::vector<uint64_t>& groups, const std::vector<bool>& held,
                                          const std::vector<bool>& is_trained, const SampleRecord& earlier,
                                          int64_t wanted, uint64_t seed);

}  // namespace ramet::train
