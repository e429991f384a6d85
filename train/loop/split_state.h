#pragma once

#include <ramet/core/tensor.h>

#include <functional>

namespace ramet::train {

/// Named tensors that the replicas hold between them.
struct SplitState {
  /// Those that this replica does not hold whole are on `meta`.
  NamedTensors tensors = {};
  /// All replicas call it with the index of such a one, whose values the first then gets.
  std::function<Tensor(size_t index)> gather = {};
};

}  // namespace ramet::train
