#pragma once

#include <ramet/nn/module.h>
#include <ramet/train/config/json.h>

namespace ramet::train {

/// Applies the config's `freeze`. A pattern that fits parameters freezes those. One that fits only running
/// statistics puts their batch norms in eval mode, where they use the statistics and leave them as they are.
void apply_freeze(const Json& patterns, nn::Module& model);

/// The parameters that a checkpoint leaves to the run's file of frozen weights: see `checkpoint.frozen_once`.
std::vector<std::string> names_to_store_once(const Json& config, const nn::Module& model);

/// Whether the model has batch norms, and `apply_freeze` has put them all in eval mode.
bool holds_all_statistics(nn::Module& model);

}  // namespace ramet::train
