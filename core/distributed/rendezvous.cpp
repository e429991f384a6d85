#include <hwy/cache_control.h>
#include <ramet/core/check.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/distributed/rendezvous.h>

#include <chrono>

namespace ramet::distributed {
namespace {

using Clock = std::chrono::steady_clock;

/// Replicas run in step, so the last one is seldom further behind than this, and waking up takes long.
constexpr auto kSpinTime = std::chrono::milliseconds(3);
/// Seat 0 may be waiting for another process, and its own timeout then tells more.
constexpr double kExtraSecondsForSeatZero = 2;

}  // namespace

Rendezvous::Rendezvous(std::vector<std::string> names, World* world, double timeout_seconds)
    : names_(std::move(names)), world_(world), timeout_seconds_(timeout_seconds), seats_(names_.size()) {}

int Rendezvous::absentee(uint64_t meeting) const {
  for (int seat = 0; seat < seats(); ++seat) {
    if (seats_[seat].meetings < meeting) return seat;
  }
  return -1;
}

void Rendezvous::wake_sleepers() {
  if (sleepers_ == 0) return;
  const std::scoped_lock lock(mutex_);
  wake_.notify_all();
}

void Rendezvous::meet(int seat) {
  const uint64_t meeting = ++seats_[seat].meetings;
  const auto is_over = [&] { return failed_ || absentee(meeting) < 0; };
  if (is_over()) {
    wake_sleepers();
    return throw_if_failed();
  }
  // Yielding instead would hand a whole time slice to any other process that wants the core.
  for (const auto end = Clock::now() + kSpinTime; !is_over() && Clock::now() < end;) hwy::Pause();
  if (!is_over()) {
    const double extra = world_ != nullptr && seat != 0 ? kExtraSecondsForSeatZero : 0;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait_for(lock, std::chrono::duration<double>(timeout_seconds_ + extra), is_over);
    --sleepers_;
  }
  throw_if_failed();
  if (const int late = absentee(meeting); late >= 0) {
    fail<Timeout>("{} has stalled: it did not answer within the timeout of {} s", names_[late],
                  timeout_seconds_);
  }
}

std::vector<std::string> Rendezvous::exchange(int seat, std::string message) {
  const size_t turn = seats_[seat].exchanges++ % 2;
  seats_[seat].messages[turn] = std::move(message);
  meet(seat);
  if (world_ == nullptr) {
    std::vector<std::string> messages;
    messages.reserve(seats_.size());
    for (const Seat& other : seats_) messages.push_back(other.messages[turn]);
    return messages;
  }
  if (seat == 0) {
    std::string parcel;
    for (const Seat& other : seats_) parcel += pack_text(other.messages[turn]);
    from_all_processes_.clear();
    for (const std::string& received : world_->exchange(parcel, [this] { throw_if_failed(); })) {
      for (std::string_view rest = received; !rest.empty();)
        from_all_processes_.emplace_back(take_text(rest));
    }
  }
  meet(seat);
  return from_all_processes_;
}

void Rendezvous::record_failure(const std::exception_ptr& error) {
  const std::scoped_lock lock(mutex_);
  if (failed_) return;
  failure_ = error;
  failed_ = true;
  wake_.notify_all();
}

void Rendezvous::throw_if_failed() const {
  RAMET_CHECK(!failed_, "another replica has failed: {}", message_of(failure_));
}

}  // namespace ramet::distributed
