#pragma once

// With virtual replicas, whatever the parts of a batch add up to must not depend on which replica took which.

#include <ramet/core/communicator.h>
#include <ramet/nn/module.h>

namespace ramet::train {

/// Adds one term for each part of a batch, in float64 and in an order that depends on the number of parts
/// alone.
class PartSum {
 public:
  PartSum(int64_t parts, Communicator& replicas) : parts_(parts), replicas_(replicas) {}

  void set(int64_t part, const Tensor& term);
  /// All replicas call it, also those without a part, and get the same bits.
  Tensor total(std::string_view purpose) const;

 private:
  int64_t parts_;
  Communicator& replicas_;
  std::vector<std::pair<int64_t, Tensor>> terms_;
};

/// Lets each part start from the same buffers, such as running statistics. They end at the mean of what the
/// parts made of them, weighted by samples.
class BufferMerge {
 public:
  BufferMerge(const nn::Module& module, int64_t parts, Communicator& replicas);

  /// After a part's backward, which may still read them. `share` is the part's of the batch's samples.
  void end_part(int64_t part, double share);
  /// All replicas call it.
  void finish();

 private:
  struct Outcome {
    int64_t part;
    double share;
    std::vector<Tensor> values;  // Undefined for a buffer that the part left alone.
  };

  const nn::Module& module_;
  std::vector<Tensor> buffers_;
  std::vector<Tensor> starts_;
  std::vector<uint64_t> versions_;
  std::vector<Outcome> outcomes_;
  int64_t parts_;
  Communicator& replicas_;
};

}  // namespace ramet::train
