#pragma once

#include <ramet/core/cuda/queue.h>

#include <map>
#include <optional>

namespace ramet::cuda {

/// A queue's resource: what a library answered when it was asked to plan each problem, refusals included.
template <class Problem, class Plan>
class PlanCache {
 public:
  explicit PlanCache(Queue& queue) : queue_(queue) {}

  /// Calls `find()`, which returns an optional plan, for a new problem. The result is good until the next
  /// call.
  template <class Find>
  Plan* get(const Problem& problem, const Find& find) {
    auto entry = plans_.find(problem);
    if (entry == plans_.end()) {
      if (plans_.size() == kCapacity) forget_all();
      entry = plans_.emplace(problem, find()).first;
    }
    return entry->second ? &*entry->second : nullptr;
  }

 private:
  /// Only shapes that keep changing get this far.
  static constexpr size_t kCapacity = 4096;

  void forget_all() {
    RAMET_CUDA(cudaStreamSynchronize, queue_.stream());  // A plan may own the code of a running kernel.
    plans_.clear();
  }

  Queue& queue_;
  std::map<Problem, std::optional<Plan>> plans_;
};

}  // namespace ramet::cuda
