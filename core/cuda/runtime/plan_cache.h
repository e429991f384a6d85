#pragma once

#include <ramet/core/cuda/runtime/queue.h>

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
    const bool capturing = queue_.capture() != nullptr;
    auto entry = plans_.find(problem);
    if (entry == plans_.end()) {
      if (plans_.size() >= kept_ + kCapacity && !capturing) forget_uncaptured();
      entry = plans_.emplace(problem, Entry{find()}).first;
    }
    entry->second.captured |= capturing;
    std::optional<Plan>& plan = entry->second.plan;
    return plan ? &*plan : nullptr;
  }

 private:
  /// Only shapes that keep changing get this far.
  static constexpr size_t kCapacity = 4096;

  struct Entry {
    std::optional<Plan> plan;
    bool captured = false;
  };

  /// A plan may own the code of a kernel that is running, or that a CUDA graph will run again.
  void forget_uncaptured() {
    RAMET_CUDA(cudaStreamSynchronize, queue_.stream());
    std::erase_if(plans_, [](const auto& entry) { return !entry.second.captured; });
    kept_ = plans_.size();
  }

  Queue& queue_;
  std::map<Problem, Entry> plans_;
  size_t kept_ = 0;
};

}  // namespace ramet::cuda
