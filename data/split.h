#pragma once

#include <ramet/data/dataset.h>

#include <vector>

namespace ramet::data {

/// The samples of `dataset` at `indices`. Its `info` and `check` are those of the whole dataset.
DatasetPtr subset(DatasetPtr dataset, std::vector<int64_t> indices);

struct SplitIndices {
  std::vector<int64_t> train = {};
  std::vector<int64_t> validation = {};
};

/// The choice that `hold_out` makes among `size` samples.
SplitIndices hold_out_indices(int64_t size, double fraction, uint64_t seed);

struct Split {
  DatasetPtr train = {};
  DatasetPtr validation = {};
};

/// Sets aside `fraction` of the samples, chosen by `seed`, for validation. Each side gets at least one sample
/// and keeps the dataset's order.
Split hold_out(const DatasetPtr& dataset, double fraction, uint64_t seed);

}  // namespace ramet::data
