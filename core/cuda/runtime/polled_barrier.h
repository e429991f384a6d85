#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace ramet::cuda {

/// One thread's place at a barrier that it polls, so that it can give up waiting. All members must have taken
/// their places before the first arrives.
class PolledBarrier {
 public:
  /// The members are all in this process that give the same name.
  explicit PolledBarrier(const std::string& name) {
    static std::mutex mutex;
    static std::map<std::string, std::weak_ptr<Counts>> by_name;
    const std::scoped_lock lock(mutex);
    std::erase_if(by_name, [](const auto& entry) { return entry.second.expired(); });
    counts_ = by_name[name].lock();
    if (counts_ == nullptr) by_name[name] = counts_ = std::make_shared<Counts>();
    ++counts_->members;
  }

  void arrive() {
    ++rounds_;
    ++counts_->arrivals;
  }
  bool all_have_arrived() const { return counts_->arrivals >= rounds_ * counts_->members; }

 private:
  struct Counts {
    std::atomic<int64_t> members = 0;
    std::atomic<int64_t> arrivals = 0;
  };

  std::shared_ptr<Counts> counts_;
  int64_t rounds_ = 0;
};

}  // namespace ramet::cuda
