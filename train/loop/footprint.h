#pragma once

#include <ramet/train/experiment/experiment.h>

namespace ramet::train {

/// What training would take.
struct Footprint {
  /// Of the model and of the task's own modules, but for the constant ones.
  int64_t parameters = 0;
  int64_t trainable_parameters = 0;
  /// In the tensors of one device: weights, gradients, optimizer state and its share of a batch's
  /// activations.
  int64_t peak_bytes = 0;
  /// What the device holds for the whole run: also the freed blocks that wait for the next step, those of an
  /// epoch's last batch, and the buffers through which replicas sum their gradients. Validating and saving
  /// take no more.
  int64_t reserved_bytes = 0;
  /// Of that, the weights, gradients, optimizer state and moving average.
  int64_t state_bytes = 0;
  /// Whether a step does no work on padding.
  bool skips_padding = false;
};

/// Trains on `meta`, which finds what is wrong with `init`, `freeze`, the metrics and the optimizer, and
/// allocates nothing.
Footprint dry_run(const Experiment& experiment, bool with_init = true);

}  // namespace ramet::train
