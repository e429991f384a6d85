#pragma once

#include <ramet/core/distributed/transport.h>

#include <future>
#include <latch>
#include <vector>

namespace ramet::testing {

inline distributed::Membership membership_of(const std::string& id, int rank, int size,
                                             double timeout = 120) {
  return {id, rank, size, timeout, [] { return false; }};
}

/// Calls `body(transport, device, rank)` on a thread for each of `devices`. Throws the error of the lowest
/// rank that had one, once all have ended.
inline void run_group(const std::vector<Device>& devices,
                      const std::function<void(distributed::Transport&, Device, int)>& body) {
  const std::string id = kernels::new_group_id(devices.front());
  const int size = static_cast<int>(devices.size());
  std::latch running(size);
  std::vector<std::future<void>> threads(size);
  for (int rank = 0; rank < size; ++rank) {
    threads[rank] = std::async(std::launch::async, [&, rank] {
      std::unique_ptr<distributed::Transport> transport;
      std::exception_ptr error;
      try {
        transport = kernels::join_group(devices[rank], membership_of(id, rank, size));
        body(*transport, devices[rank], rank);
      } catch (...) {
        error = std::current_exception();
      }
      // The end of a transport may cut the others' work short, and may wait for the end of theirs.
      running.arrive_and_wait();
      if (error) std::rethrow_exception(error);
    });
  }
  for (std::future<void>& thread : threads) thread.wait();
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace ramet::testing
