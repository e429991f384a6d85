#pragma once

#include <ramet/train/run.h>
#include <ramet/train/serving/trained_model.h>

namespace ramet::train {

using Warn = std::function<void(const std::string&)>;

struct WrittenPredictions {
  int64_t samples = 0;
  std::vector<std::filesystem::path> files = {};
};

/// Runs the model on all samples at `input`, which is of the kind that it was trained on. An `output` that
/// ends in .npy gets the raw outputs; several outputs each get a file, with their name before that ending.
/// One that ends in .csv, or is "-" for standard output, gets a row for each sample, with its label and
/// probabilities, or its values. Neither has to fit in memory. For a model that was trained on masks, any
/// other is a folder or a PNG file for those.
WrittenPredictions predict(TrainedModel& trained, const std::filesystem::path& input,
                           const std::filesystem::path& output, const Warn& warn);

/// The same in memory, for each output.
std::vector<Predictions> predict(TrainedModel& trained, const std::filesystem::path& input, const Warn& warn);

}  // namespace ramet::train
