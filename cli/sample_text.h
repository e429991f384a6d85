#pragma once

// What `check` shows of the training samples themselves.

#include <ramet/cli/command.h>
#include <ramet/train/experiment/experiment.h>

namespace ramet::cli {

/// Adds the first `count` to a result, as the model gets them but for any augmentation.
void add_samples(const train::Experiment& experiment, int64_t count, Result& result);

/// Counts the positions of all training samples.
struct Padding {
  int64_t real = 0;
  int64_t scored = 0;
  int64_t all = 0;

  double share() const { return 1 - static_cast<double>(real) / static_cast<double>(all); }
};
/// Nothing unless the samples differ in length by their nature.
std::optional<Padding> padding_of(const train::Experiment& experiment);

}  // namespace ramet::cli
