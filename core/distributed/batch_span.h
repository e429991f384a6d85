#pragma once

// Batch norm over the samples of all replicas.

#include <ramet/core/communicator.h>

#include <unordered_map>

namespace ramet::distributed {

struct BatchNormGroup {
  Communicator* communicator = nullptr;
  /// The layer of each weight and running mean, by `Tensor::id`. It tells layers of equal size apart.
  std::unordered_map<const void*, std::string> layers;
};

/// The calling thread's. While it is null, batch norm sees its own input only.
const BatchNormGroup*& batch_norm_group();

/// The values that one call of batch norm takes its statistics over.
class BatchSpan {
 public:
  /// `x` is this replica's input. `member` is the layer's weight or running mean.
  BatchSpan(const Tensor& x, const Tensor& member, bool uses_batch);

  /// The values for each channel, on all replicas.
  int64_t count() const { return count_; }
  /// Whether other replicas have a part in it.
  bool is_shared() const { return communicator_ != nullptr; }
  /// Turns this replica's moments into those of the span, in place.
  void widen_moments(const Tensor& mean, const Tensor& variance) const;
  /// Two sums over this replica's values, as sums over the span.
  std::pair<Tensor, Tensor> widen_sums(const Tensor& first, const Tensor& second) const;

 private:
  Communicator* communicator_ = nullptr;
  std::string layer_;
  int64_t own_count_;
  int64_t count_;
};

}  // namespace ramet::distributed
