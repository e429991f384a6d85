#pragma once

// Random data for timing, made once from a seed.

#include <ramet/data/dataset.h>

namespace ramet::data {

struct SyntheticOptions {
  int64_t samples = 1024;  ///< A multiple of the batch size makes every step the same work.
  uint64_t seed = 0;
  DType dtype = kFloat32;  ///< Of the inputs, unless they are ids: float32 or float64.
};

/// Inputs of `shape` with mean 0 and variance 1, each with a label in [0, classes).
DatasetPtr synthetic_classes(const Dims& shape, int64_t classes, const SyntheticOptions& options = {});

/// Sequences of `context` ids in [0, vocab_size). Each position's target is the id after it.
DatasetPtr synthetic_tokens(int64_t vocab_size, int64_t context, const SyntheticOptions& options = {});

}  // namespace ramet::data
