#pragma once

#include <ramet/core/ops/factories.h>
#include <ramet/data/dataset.h>

namespace ramet::testing {

/// A dataset as a user would write one. Sample `i` has the id `i` and the label `i`.
class CountingDataset : public data::Dataset {
 public:
  explicit CountingDataset(int64_t size) : size_(size) {}

  int64_t size() const override { return size_; }
  data::DatasetInfo info() const override {
    return {.input_dtype = kInt64, .classes = size_, .vocab_size = size_};
  }
  std::string fingerprint() const override { return std::to_string(size_); }
  data::Batch get_batch(const data::BatchRequest& request) const override {
    const Tensor ids = empty(request.indices.size(), kInt64);
    std::copy(request.indices.begin(), request.indices.end(), ids.data_ptr<int64_t>());
    return {ids, ids};
  }

 private:
  int64_t size_;
};

inline data::Batch samples_of(const data::DatasetPtr& dataset, const std::vector<int64_t>& indices) {
  return dataset->get_batch({.indices = indices});
}

inline data::Batch all_of(const data::DatasetPtr& dataset) {
  return samples_of(dataset, arange(dataset->size()).to_vector<int64_t>());
}

}  // namespace ramet::testing
