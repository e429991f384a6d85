#include <ramet/core/check.h>
#include <ramet/core/distributed/supervisor.h>
#include <ramet/core/message_text.h>
#include <ramet/core/processes.h>

#include <algorithm>

namespace ramet::distributed {
namespace {

/// A thread that has already missed the timeout gets only this much longer to return.
constexpr double kSecondsAfterTimeout = 5;
/// An abort that works takes a few seconds.
constexpr double kSecondsForAbort = 10;
/// A user is told of a failure after this long at the latest, however long the threads then take to end.
constexpr double kSecondsOfSilence = 3;
/// A transport that can still be asked reports a stall itself, and tells more.
constexpr double kExtraSecondsForTransports = 2;

bool is_timeout(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Timeout&) {
    return true;
  } catch (...) {
    return false;
  }
}

void print(std::string_view label, const std::exception_ptr& error) {
  std::fputs(fmt::format("{}: {}\n", label, printable(message_of(error))).c_str(), stderr);
}

}  // namespace

void Supervisor::run(const std::function<void(int local_rank)>& replica) {
  std::unique_lock lock(mutex_);
  for (int local_rank = 0; local_rank < rendezvous_.local_size(); ++local_rank)
    start(replicas_, [&replica, local_rank] { replica(local_rank); });
  if (with_nccl_) start(checkers_, [this] { check_health_until_the_end(); });
  watch_until(lock, [this] { return replicas_ + checkers_ + aborters_ == 0; });

  since_progress_ = {};
  since_failure_.reset();
  for (std::unique_ptr<Transport>& transport : std::exchange(transports_, {}))
    start(closers_, [closing = transport.release()] { delete closing; });
  watch_until(lock, [this] { return closers_ == 0; });

  lock.unlock();
  threads_.clear();
  if (rendezvous_.has_failed()) std::rethrow_exception(rendezvous_.failure());
}

Transport& Supervisor::adopt(const std::function<std::unique_ptr<Transport>()>& join) {
  std::unique_lock lock(mutex_);
  // One that throws stays listed, which is harmless once the group has failed.
  const auto joining = joins_.emplace(joins_.end());
  lock.unlock();
  std::unique_ptr<Transport> transport = join();
  lock.lock();
  joins_.erase(joining);
  return *transports_.emplace_back(std::move(transport));
}

void Supervisor::start(int& running, std::function<void()> task) {
  try {
    threads_.emplace_back([this, &running, task = std::move(task)] {
      try {
        task();
      } catch (...) {
        rendezvous_.record_failure(std::current_exception());
      }
      const std::scoped_lock lock(mutex_);
      --running;
      changed_.notify_all();
    });
    ++running;
  } catch (...) {
    rendezvous_.record_failure(std::current_exception());
  }
}

void Supervisor::watch_until(std::unique_lock<std::mutex>& lock, const std::function<bool()>& is_done) {
  while (true) {
    notice_stuck_threads();
    // An abort may wait for the other processes to abort too, so they hear of the failure first.
    const bool has_failed = rendezvous_.has_failed();
    share_failures();
    if (has_failed) start_aborts();
    if (is_done() && has_failed == rendezvous_.has_failed()) return;
    if (has_failed) give_up_if_overdue();
    changed_.wait_for(lock, Stopwatch::kLongestSleep);
  }
}

/// A replica that waits for its GPU does not call MPI, and MPI delivers nothing unless it is called.
void Supervisor::share_failures() {
  World* world = rendezvous_.world();
  if (world == nullptr || !with_nccl_) return;
  try {
    if (rendezvous_.has_failed()) world->announce(rendezvous_.failure());
    world->poll_alarms();
  } catch (...) {
    rendezvous_.record_failure(std::current_exception());
  }
}

/// Each gets a thread, since one abort may wait for another.
void Supervisor::start_aborts() {
  for (; aborted_ < transports_.size(); ++aborted_)
    start(aborters_, [transport = transports_[aborted_].get()] { transport->abort(); });
}

void Supervisor::notice_stuck_threads() {
  const auto is_late = [&](Stopwatch& watch) {
    return watch.seconds() > timeout_seconds_ + kExtraSecondsForTransports;
  };
  if (std::ranges::none_of(joins_, is_late) && (checkers_ + closers_ == 0 || !is_late(since_progress_)))
    return;
  rendezvous_.record_failure(std::make_exception_ptr(Timeout(fmt::format(
      "a GPU has stalled: CUDA or NCCL did not answer within the timeout of {} s", timeout_seconds_))));
}

/// A stuck thread still uses its caller's stack, so the error cannot be thrown.
void Supervisor::give_up_if_overdue() {
  if (!since_failure_) since_failure_.emplace();
  const std::exception_ptr failure = rendezvous_.failure();
  double patience = is_timeout(failure) ? kSecondsAfterTimeout : timeout_seconds_;
  if (aborters_ + closers_ > 0) patience = std::min(patience, kSecondsForAbort);
  const double waited = since_failure_->seconds();
  if (waited > patience) {
    print("error", failure);
    std::_Exit(1);
  }
  if (waited > kSecondsOfSilence && processes::rank() == 0 && !std::exchange(has_told_of_delay_, true))
    print("Stopping", failure);
}

void Supervisor::check_health_until_the_end() {
  std::unique_lock lock(mutex_);
  const auto is_over = [this] { return replicas_ == 0 || rendezvous_.has_failed(); };
  while (!changed_.wait_for(lock, Stopwatch::kLongestSleep, is_over)) {
    since_progress_ = {};
    // NOLINTNEXTLINE(modernize-loop-convert): it may grow meanwhile.
    for (size_t i = 0; i < transports_.size(); ++i) {
      Transport& transport = *transports_[i];
      lock.unlock();
      transport.check_health();
      lock.lock();
    }
  }
}

}  // namespace ramet::distributed
