#pragma once

#include <ramet/train/tasks/output_meaning.h>

namespace ramet::train {

/// Counts the validation samples in which every target that the loss does not ignore is the likeliest class.
/// It does nothing unless the data type asks for that.
class ExactMatches {
 public:
  explicit ExactMatches(const Experiment& experiment);

  /// `outputs` are the model's, or if there is a `head`, the inputs of that. It waits for the device.
  void add(const Tensor& outputs, const nn::Linear* head, const Tensor& targets);
  int64_t count() const { return count_; }
  /// `sums.means()`, with the share of exact matches.
  Metrics means(const MetricSums& sums) const;

 private:
  std::optional<OutputMeaning> meaning_;
  std::optional<int64_t> ignored_label_;
  bool autocast_;
  int64_t count_ = 0;
};

}  // namespace ramet::train
