#pragma once

// Mixup and cutmix. They join two samples of a step's batch, and so fall to the loader, which knows all of
// it.

#include <ramet/data/augment.h>
#include <ramet/data/sampler.h>

namespace ramet::data {

/// The tensors that a mixed batch has beside "inputs" and "targets", as `Augment` describes them.
inline constexpr const char* kMixedTargets = "mixed_targets";
inline constexpr const char* kMixedShare = "mixed_share";

/// The second base of a dataset of images that has an `Augment`.
class Augmenting {
 public:
  virtual ~Augmenting() = default;
  virtual const Augment& augment() const = 0;
};

/// The augmentation of `dataset`, or of the one that it is a subset of, if that mixes samples. Else null.
const Augment* mixing_of(const DatasetPtr& dataset);

/// These `parts` of the step's batch, joined. A sample's partner is the one before it in the whole batch, so
/// each part costs one more sample, and the result does not depend on how the batch is shared out.
Batch mixed_batch(const Dataset& dataset, const Augment& augment, const Sampler& sampler, int64_t step,
                  std::span<const Range> parts);

}  // namespace ramet::data
