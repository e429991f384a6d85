#pragma once

#include <ramet/train/experiment/experiment.h>

namespace ramet::train {

/// A batch for a dry run, whose first part takes as much memory as any part of the run will. `packed_targets`
/// are those of a `PackingTask`; without them, or for data that has no padding, it is the `example_batch`.
data::Batch heaviest_batch(const Experiment& experiment, const std::vector<std::string>& packed_targets);

}  // namespace ramet::train
