#pragma once

#include <ramet/core/tensor.h>
#include <ramet/train/config/json.h>
#include <ramet/train/loss.h>

namespace ramet::train {

/// Means over some batches.
struct Metrics {
  double loss = 0;
  std::optional<double> accuracy = {};  ///< For classifiers.
  int64_t samples = 0;
  /// For the validation of completions: the share of them in which every token is right.
  std::optional<double> exact_match = {};

  Json to_json() const;
  static Metrics from_json(const Json& json);
  /// By accuracy where there is one, then by loss.
  bool is_better_than(const Metrics& other) const;
};

/// The sums behind `Metrics`.
struct MetricSums {
  double loss = 0;
  double loss_weight = 0;
  int64_t correct = 0;
  int64_t predictions = 0;
  int64_t samples = 0;
  int64_t batches = 0;
  /// The batches before the first whose loss was not finite.
  int64_t finite_batches = 0;
  /// Only validation counts these.
  int64_t exact_matches = 0;

  /// Adds the sums of another replica, over other samples of the same batches.
  void add_share(const MetricSums& other);
  Metrics means() const;
  Json to_json() const;
  static MetricSums from_json(const Json& json);
};

/// Adds up metrics on the device, so that a step never waits for it.
class Meter {
 public:
  explicit Meter(Device device);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  /// In place, since a CUDA graph may hold the addresses of the sums.
  void reset(const MetricSums& start = {});
  void add_slice(const Tensor& loss_sum, const Hits& hits);
  /// What `add_slice` has added up, as one float64 tensor that replicas can sum.
  Tensor slice_sums() const;
  void add_slice_sums(const Tensor& sums);
  /// A batch ends with both. Only the first has work for the device.
  void end_batch(const Tensor& loss_weight);
  void count_batch(int64_t samples);
  /// Waits for the device.
  MetricSums read() const;

 private:
  Tensor loss_;
  Tensor loss_weight_;
  Tensor correct_;
  Tensor predictions_;
  Tensor finite_batches_;
  int64_t samples_ = 0;
  int64_t batches_ = 0;
};

}  // namespace ramet::train
