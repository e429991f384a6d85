#include <hwy/cache_control.h>
#include <ramet/core/cpu/runtime/thread_pool.h>
#include <ramet/core/guards.h>

#include <chrono>
#include <utility>

namespace ramet::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kSpinTime = std::chrono::microseconds(200);
/// Longer than threads drift apart within one op. A virtual machine can take milliseconds to wake an idle
/// core.
constexpr auto kTimeAwake = std::chrono::milliseconds(5);
constexpr int kSpinsPerClockRead = 64;

thread_local bool inside_task = false;

}  // namespace

template <class Ready>
void ThreadPool::Signal::wait(const Ready& ready) {
  if (ready()) return;
  const Clock::time_point start = Clock::now();
  for (Clock::duration waited{}; waited < kTimeAwake; waited = Clock::now() - start) {
    if (waited > kSpinTime) std::this_thread::yield();
    for (int spin = 0; spin < kSpinsPerClockRead; ++spin) {
      if (ready()) return;
      hwy::Pause();
    }
  }

  std::unique_lock lock(mutex_);
  ++sleepers_;
  // One wake-up only: whatever happened may be over already, and then more work is likely soon.
  if (!ready()) wake_.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions): callers loop
  --sleepers_;
}

void ThreadPool::Signal::notify() {
  if (sleepers_ == 0) return;
  const std::scoped_lock lock(mutex_);
  wake_.notify_all();
}

ThreadPool::ThreadPool(int size) : slots_(static_cast<size_t>(size)) {
  for (int index = 1; index < size; ++index) workers_.emplace_back([this, index] { work(index); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  offered_.notify();
  for (std::thread& worker : workers_) worker.join();
}

bool ThreadPool::in_task() { return inside_task; }

void ThreadPool::work(int index) {
  inside_task = true;
  while (!stopping_) {
    offered_.wait([&] { return slots_[index].offered || stopping_; });
    run_if_offered(index);
  }
}

void ThreadPool::run_if_offered(int index) {
  Slot& slot = slots_[index];
  if (!slot.offered || !slot.offered.exchange(false)) return;
  try {
    (*task_)(index);
  } catch (...) {
    slot.error = std::current_exception();
  }
  if (--unfinished_ == 0) finished_.notify();
}

void ThreadPool::run(int count, TaskRef task) {
  const bool nested = inside_task;
  const detail::ScopedValue<bool> inside(inside_task, true);
  if (count <= 1 || nested || busy_.exchange(true, std::memory_order_acquire)) {
    for (int index = 0; index < count; ++index) task(index);
    return;
  }

  task_ = &task;
  unfinished_ = count;
  for (int index = count - 1; index >= 0; --index) slots_[index].offered = true;
  offered_.notify();
  for (int index = 0; index < count; ++index) run_if_offered(index);
  while (unfinished_ != 0) finished_.wait([&] { return unfinished_ == 0; });

  std::exception_ptr error;
  for (int index = count - 1; index >= 0; --index) {
    if (slots_[index].error) error = std::exchange(slots_[index].error, nullptr);
  }
  busy_.store(false, std::memory_order_release);
  if (error) std::rethrow_exception(error);
}

}  // namespace ramet::cpu
