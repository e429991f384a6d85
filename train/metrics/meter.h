#pragma once

#include <ramet/train/run/scores.h>
#include <ramet/train/task.h>

namespace ramet::train {

/// Adds up the loss, the task's means and the metrics' terms on the device, so that a step never waits for
/// it. Sums stay where they are, since a CUDA graph may hold their addresses.
class Meter {
 public:
  explicit Meter(Device device);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  void reset(const ScoreSums& start = {});

  /// An undefined sum or count adds nothing.
  void add_mean(const Mean& mean);
  void add_loss(const Tensor& sum, const Tensor& weight);
  void add_terms(const std::string& name, const Tensor& terms);
  /// All those sums as one float64 vector, which replicas can add up.
  Tensor flattened() const;
  /// Adds a vector in the layout that `source` has.
  void add_flattened(const Meter& source, const Tensor& sums);
  void end_batch(int64_t samples);

  /// Waits for the device.
  ScoreSums read() const;

 private:
  struct Slot {
    std::string name;
    Tensor sums;
    /// Views of a mean's two sums; undefined for a metric's terms.
    Tensor sum = {};
    Tensor count = {};

    bool is_mean() const { return sum.defined(); }
  };

  const Slot& slot(const std::string& name, int64_t size, bool is_mean);
  static void add_to(const Slot& slot, const Tensor& sum, const Tensor& count);

  std::vector<Slot> slots_;  // The first is the loss.
  Tensor finite_batches_;
  int64_t samples_ = 0;
  int64_t batches_ = 0;
};

}  // namespace ramet::train
