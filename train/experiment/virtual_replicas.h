#pragma once

// What does not go well with `train.virtual_replicas`.

#include <ramet/train/experiment/experiment.h>

namespace ramet::train {

/// Rejects the options of the config's section `train` that give up the same bits.
void check_repeatable(const Json& train);
/// Of unlike devices, and of parts that are too small for batch norm.
void warn_of_virtual_replicas(const Experiment& experiment, std::vector<std::string>& warnings);

}  // namespace ramet::train
