#pragma once

#include <ramet/train/metrics/confusion_matrix.h>
#include <ramet/train/metrics/meter.h>
#include <ramet/train/metrics/metric_list.h>

namespace ramet::train {

/// Over all the validation data.
struct Evaluation {
  Scores scores = {};
  /// Of the first output that is classes.
  ConfusionMatrix confusions{};
  /// As in plots.json.
  Json::Array plots = {};
};

/// The batch field that `output` is judged against; undefined if it has none.
Tensor target_of(const Output& output, const data::Batch& batch);
/// The tensor of `result` for output number `index`.
const Tensor& output_of(const TaskResult& result, size_t index);

/// Collects what one replica finds in its share of the validation data. `outputs` and `metrics` must outlive
/// it.
class ValidationTally {
 public:
  /// The validation data has `samples` in all.
  ValidationTally(const std::vector<Output>& outputs, const MetricList& metrics, int64_t samples,
                  Device device);

  /// `first_sample` is the place of the micro-batch in the validation data. It waits for the device.
  void add(const TaskResult& result, const data::Batch& micro_batch, int64_t first_sample);
  void end_batch(const Tensor& weight, int64_t samples);
  /// In place of that, after each micro-batch. Their sums then meet in the order of the samples, on any
  /// replicas.
  void end_part(const Tensor& weight, int64_t samples, int64_t first_sample);

  /// All that was added, as a message for `finish`.
  std::string pack() const;
  /// From the message of each replica, in the order of rank.
  Evaluation finish(const std::vector<std::string>& messages) const;

 private:
  /// Terms to concatenate, as they travel.
  struct PieceHeader {
    size_t list;  // That of a metric or, after those, that of an output's plots.
    int64_t first_sample;
    Dims sizes;
  };

  void add_rows(size_t output, const MetricInput& rows, std::span<const int64_t> places,
                int64_t first_sample);
  void add_piece(size_t list, int64_t first_sample, const Tensor& terms);
  bool needs_rows(size_t output) const;

  const std::vector<Output>& outputs_;
  const MetricList& metrics_;
  int64_t samples_;
  std::optional<size_t> confused_output_;
  Meter meter_;
  ConfusionMatrix confusions_;
  std::string pieces_;
  std::string ended_parts_;
  /// Terms that are whole numbers add up alike in any order, so they need not be kept part by part.
  std::vector<ScoreSums::Entry> counts_;
};

}  // namespace ramet::train
