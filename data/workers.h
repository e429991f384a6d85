#pragma once

#include <ramet/core/cpu/thread_pool.h>
#include <ramet/core/threads.h>

#include <algorithm>

namespace ramet::data {

/// Threads for loading. They are not the device's, which training keeps busy.
class Workers {
 public:
  explicit Workers(int threads = get_num_threads()) : pool_(threads) {}

  /// Calls `body(i)` for each i below `count`. Files differ in cost, so each thread takes the next one.
  template <class Body>
  void for_each(int64_t count, const Body& body) {
    if (count == 0) return;
    std::atomic<int64_t> next = 0;
    const auto task = [&](int /*thread*/) {
      for (int64_t i = next++; i < count; i = next++) body(i);
    };
    pool_.run(static_cast<int>(std::min<int64_t>(count, pool_.size())), cpu::TaskRef(task));
  }

 private:
  cpu::ThreadPool pool_;
};

}  // namespace ramet::data
