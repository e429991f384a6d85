#pragma once

#include <ramet/train/experiment/experiment.h>

namespace ramet::train {

/// Opens the INPUT of `predict` as the experiment's data type says, and checks that it suits the model.
PredictionInputs open_prediction_inputs(const Experiment& experiment, const std::filesystem::path& path);

}  // namespace ramet::train
