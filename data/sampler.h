#pragma once

#include <ramet/data/batch.h>

#include <vector>

namespace ramet::data {

struct SamplerOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  uint64_t seed = 0;
  /// An epoch's last batch may be smaller. With this, a single sample joins the batch before it instead, as
  /// batch norm on flat features needs.
  bool join_lone_sample = false;
};

/// Says which samples each step takes. Steps count from 0 and run on through the epochs. It has no state: an
/// answer depends on the options and the step alone, and costs only the samples asked for.
class Sampler {
 public:
  Sampler(int64_t dataset_size, const SamplerOptions& options);

  int64_t dataset_size() const { return dataset_size_; }
  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  /// Counts from 0.
  int64_t epoch(int64_t step) const { return step / steps_per_epoch_; }
  int64_t batch_size(int64_t step) const;
  std::vector<int64_t> indices(int64_t step) const { return indices(step, {0, batch_size(step)}); }
  /// Those of a part of the step's batch.
  std::vector<int64_t> indices(int64_t step, Range samples) const;
  /// For `BatchRequest::random_key`.
  uint64_t random_key(int64_t step) const;

 private:
  int64_t dataset_size_;
  SamplerOptions options_;
  int64_t steps_per_epoch_ = 0;
};

}  // namespace ramet::data
