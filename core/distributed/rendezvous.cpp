#include <hwy/cache_control.h>
#include <linux/futex.h>
#include <ramet/core/check.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/distributed/rendezvous.h>
#include <ramet/core/threads.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <thread>

namespace ramet::distributed {
namespace {

using Clock = std::chrono::steady_clock;

/// Replicas run in step, so the last one is seldom further behind than this, and waking up takes long.
constexpr auto kSpinTime = std::chrono::milliseconds(3);
/// With more replicas than cores, those that are awaited need the core. Handing it over costs less than
/// sleeping, as long as it is not handed round in vain.
constexpr int kYieldsBeforeSleep = 4;
/// Local rank 0 may be waiting for another process, and its own timeout then tells more.
constexpr double kExtraSecondsForLocalRankZero = 2;

// A condition variable would have all sleepers queue for its lock, and `std::atomic::wait` has no time limit.

/// Returns at once unless `word` still is `seen`.
void sleep_briefly(std::atomic<uint32_t>& word, uint32_t seen) {
  constexpr timespec kLimit{.tv_sec = 0,
                            .tv_nsec = std::chrono::nanoseconds(Stopwatch::kLongestSleep).count()};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, seen, &kLimit);
}

void wake_all(std::atomic<uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX); }

}  // namespace

Rendezvous::Rendezvous(std::vector<std::string> names, World* world, double timeout_seconds)
    : names_(std::move(names)),
      world_(world),
      timeout_seconds_(timeout_seconds),
      has_core_for_each_((world == nullptr || world->expect_threads(local_size())) &&
                         local_size() <= available_cores()),
      slots_(names_.size()) {}

void Rendezvous::meet(int local_rank) {
  const uint64_t meeting = ++slots_[local_rank].meetings;
  if (++arrivals_ == meeting * slots_.size()) {
    wake_sleepers();
  } else if (has_core_for_each_) {
    // Yielding instead would hand a whole time slice to any other process that wants the core.
    for (const auto end = Clock::now() + kSpinTime; !is_over(meeting) && Clock::now() < end;) hwy::Pause();
  } else {
    for (int turn = 0; turn < kYieldsBeforeSleep && !is_over(meeting); ++turn) std::this_thread::yield();
  }
  if (!is_over(meeting)) sleep_until_over(local_rank, meeting);
  throw_if_failed();
}

void Rendezvous::sleep_until_over(int local_rank, uint64_t meeting) {
  const double limit =
      timeout_seconds_ + (world_ != nullptr && local_rank != 0 ? kExtraSecondsForLocalRankZero : 0);
  Stopwatch wait;
  ++sleepers_;
  for (uint32_t seen = wake_ups_; !is_over(meeting); seen = wake_ups_) {
    sleep_briefly(wake_ups_, seen);
    if (wait.seconds() <= limit) continue;
    for (int late = 0; late < local_size(); ++late) {
      if (slots_[late].meetings >= meeting) continue;
      record_failure(std::make_exception_ptr(Timeout(fmt::format(
          "{} has stalled: it did not answer within the timeout of {} s", names_[late], timeout_seconds_))));
    }
  }
  --sleepers_;
}

void Rendezvous::wake_sleepers() {
  if (sleepers_ == 0) return;
  ++wake_ups_;
  wake_all(wake_ups_);
}

std::vector<std::string> Rendezvous::exchange(int local_rank, std::string message) {
  const size_t turn = slots_[local_rank].exchanges++ % 2;
  slots_[local_rank].messages[turn] = std::move(message);
  meet(local_rank);
  if (world_ == nullptr) {
    std::vector<std::string> messages;
    messages.reserve(slots_.size());
    for (const Slot& other : slots_) messages.push_back(other.messages[turn]);
    return messages;
  }
  if (local_rank == 0) exchange_with_other_processes(turn);
  meet(local_rank);
  return from_all_processes_;
}

void Rendezvous::exchange_with_other_processes(size_t turn) {
  std::string parcel;
  for (const Slot& other : slots_) parcel += pack_text(other.messages[turn]);
  from_all_processes_.clear();
  try {
    for (const std::string& received : world_->exchange(parcel, [this] { throw_if_failed(); })) {
      for (std::string_view rest = received; !rest.empty();)
        from_all_processes_.emplace_back(take_text(rest));
    }
  } catch (...) {
    record_failure(
        std::current_exception());  // The other replicas would else take the next meeting for this one.
    throw;
  }
}

void Rendezvous::record_failure(const std::exception_ptr& error) {
  const std::scoped_lock lock(failure_mutex_);
  if (failed_) return;
  failure_ = error;
  failed_ = true;
  wake_sleepers();
}

void Rendezvous::throw_if_failed() const {
  RAMET_CHECK(!failed_, "another replica has failed: {}", message_of(failure_));
}

}  // namespace ramet::distributed
