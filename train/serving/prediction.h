#pragma once

#include <ramet/train/serving/trained_model.h>

namespace ramet::train {

/// Runs the model on all samples at `input`, which is of the kind that it was trained on, and returns their
/// number. An `output` that ends in .npy gets the raw outputs. One that ends in .csv gets a row for each
/// sample, with its label and probabilities, or its values. Neither has to fit in memory.
int64_t predict(TrainedModel& trained, const std::filesystem::path& input,
                const std::filesystem::path& output, const std::function<void(const std::string&)>& warn);

}  // namespace ramet::train
