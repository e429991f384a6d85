#pragma once

#include <ramet/core/distributed/rendezvous.h>
#include <ramet/core/distributed/transport.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

namespace ramet::distributed {

/// Runs the replicas of one process, and sees to it that they end: all of them soon after one fails, and the
/// process if a thread cannot be freed.
///
/// Any call of CUDA or NCCL can block for good. So the thread that keeps the deadlines makes none, and leaves
/// checking, aborting and closing the transports to other threads.
class Supervisor {
 public:
  /// `with_nccl` says that `adopt` will be called.
  Supervisor(Rendezvous& rendezvous, double timeout_seconds, bool with_nccl)
      : rendezvous_(rendezvous), timeout_seconds_(timeout_seconds), with_nccl_(with_nccl) {}

  /// Calls `replica(local_rank)` on a thread for each replica. Throws the first failure once all have
  /// returned.
  void run(const std::function<void(int local_rank)>& replica);
  /// Watches over `join`, and over the transport that it makes until `run` ends. A replica calls it.
  Transport& adopt(const std::function<std::unique_ptr<Transport>()>& join);

 private:
  // The callers of these hold the lock.

  /// Runs `task` on a new thread, which counts in `running`. What it throws is the group's failure.
  void start(int& running, std::function<void()> task);
  void watch_until(std::unique_lock<std::mutex>& lock, const std::function<bool()>& is_done);
  void share_failures();
  void start_aborts();
  void notice_stuck_threads();
  void give_up_if_overdue();

  void check_health_until_the_end();

  Rendezvous& rendezvous_;
  double timeout_seconds_;
  bool with_nccl_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::unique_ptr<Transport>> transports_;
  size_t aborted_ = 0;  // Of `transports_`, those whose abort has been started.
  int replicas_ = 0;    // The threads that are running, of each kind.
  int checkers_ = 0;
  int aborters_ = 0;
  int closers_ = 0;
  Stopwatch since_progress_;    // Of the checker or the closers.
  std::list<Stopwatch> joins_;  // Those under way.
  std::optional<Stopwatch> since_failure_;
  bool has_told_of_delay_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace ramet::distributed
