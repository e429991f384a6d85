#pragma once

#include <ramet/core/threads.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace ramet::data {

/// Threads for loading. They are not the device's, which training keeps busy. All callers share one queue,
/// which the threads work through in order, so the loaders of many replicas are as fast together as one.
class Workers {
 public:
  /// `threads` counts the caller who is first in the queue. The other callers sleep.
  explicit Workers(int threads = get_num_threads());
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  /// Calls `body(i)` for each i below `count`, and rethrows the error of the lowest that failed. Files differ
  /// in cost, so each thread takes the next one. `body` must not use these workers.
  void for_each(int64_t count, const std::function<void(int64_t)>& body);

 private:
  struct Job;

  void serve();
  void stop();
  /// Works on the first job until all its items are taken. `lock` is released meanwhile.
  void work_on_first(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<Job*> queue_;
  bool stopping_ = false;
  bool caller_is_working_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace ramet::data
