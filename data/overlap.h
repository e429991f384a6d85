#pragma once

// Finds samples by their content: those that a run held out, and those that it trained on.

#include <ramet/data/key_counts.h>
#include <ramet/data/split.h>

namespace ramet::data {

/// How many samples of a validation set were trained on.
struct Overlap {
  int64_t samples = 0;
  bool is_estimate = false;
};

/// The key of each sample; none if the dataset is null or has no keys.
std::vector<uint64_t> all_sample_keys(const DatasetPtr& dataset);

/// Marks the `keys` that are among `wanted`, each at most as often as it is there. A sample whose targets
/// have changed still counts, unless a sample in `trained` has its inputs.
std::vector<bool> find_samples(std::span<const uint64_t> keys, const KeyCounts& wanted,
                               const KeyCounts& trained);

/// The `keys` that are among `trained`, or none if chance explains them, as it does in a table that can have
/// only a few different rows. To judge that, it may read some samples of `data`, from which `keys` come.
Overlap find_overlap(std::span<const uint64_t> keys, const KeyCounts& trained, const Split& data);
/// The same, but samples with the same inputs count too, whatever their targets.
Overlap find_overlap_of_inputs(std::span<const uint64_t> keys, const KeyCounts& trained, const Split& data);

}  // namespace ramet::data
