#pragma once

#include <ramet/core/distributed/world.h>

#include <array>
#include <atomic>
#include <mutex>

namespace ramet::distributed {

/// Where the replicas of one process meet. Local rank 0 also speaks to the other processes. Once a
/// failure is recorded, every wait throws.
class Rendezvous {
 public:
  /// `world` is null in a lone process. `names` has what messages call each replica.
  Rendezvous(std::vector<std::string> names, World* world, double timeout_seconds);

  int local_size() const { return static_cast<int>(names_.size()); }
  World* world() const { return world_; }

  /// Returns once every replica of this process has called it.
  void meet(int local_rank);
  /// The messages of every replica of every process.
  std::vector<std::string> exchange(int local_rank, std::string message);

  /// Keeps the first.
  void record_failure(const std::exception_ptr& error);
  bool has_failed() const { return failed_; }
  /// Null if there is none.
  std::exception_ptr failure() const { return failed_ ? failure_ : nullptr; }
  void throw_if_failed() const;

 private:
  struct alignas(64) Slot {
    std::atomic<uint64_t> meetings = 0;
    uint64_t exchanges = 0;
    // They take turns, so that a quick replica does not overwrite what a slow one still reads.
    std::array<std::string, 2> messages;
  };

  void sleep_until_over(int local_rank, uint64_t meeting);
  bool is_over(uint64_t meeting) const { return failed_ || arrivals_ >= meeting * slots_.size(); }
  void wake_sleepers();
  void exchange_with_other_processes(size_t turn);

  std::vector<std::string> names_;
  World* world_;
  double timeout_seconds_;
  bool has_core_for_each_;
  std::vector<Slot> slots_;
  std::vector<std::string> from_all_processes_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::atomic<bool> failed_ = false;
  alignas(64) std::atomic<uint64_t> arrivals_ = 0;  // At all meetings so far.
  std::atomic<int> sleepers_ = 0;
  std::atomic<uint32_t> wake_ups_ = 0;
};

}  // namespace ramet::distributed
