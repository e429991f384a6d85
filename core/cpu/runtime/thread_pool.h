#pragma once

#include <ramet/core/device.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace ramet::cpu {

/// A reference to a callable that takes a task's number.
class TaskRef {
 public:
  template <class Body>
  explicit TaskRef(const Body& body)
      : body_(&body),
        call_([](const void* erased, int task) { (*static_cast<const Body*>(erased))(task); }) {}

  void operator()(int task) const { call_(body_, task); }

 private:
  const void* body_;
  void (*call_)(const void*, int);
};

/// The threads of one `cpu:N`. Task `i` is offered to worker `i`, whose cache likely holds its data, but the
/// caller takes any task not yet started: a worker that is asleep or has lost its core holds nobody up.
class ThreadPool {
 public:
  /// `size` counts the calling thread.
  explicit ThreadPool(int size);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return static_cast<int>(slots_.size()); }

  /// Runs tasks 0 to `count` - 1, at most `size()` of them, and rethrows the error of the lowest that failed.
  /// While the pool is busy, with an outer call or another thread's, the caller runs them all itself.
  void run(int count, TaskRef task);

  /// Whether this thread is inside a task of any pool.
  static bool in_task();

 private:
  struct alignas(64) Slot {
    std::atomic<bool> offered = false;
    std::exception_ptr error;
  };

  /// Waiting spins briefly, because the next op is usually microseconds away. For a while after that it
  /// offers its core to other threads, and then it sleeps.
  class Signal {
   public:
    template <class Ready>
    void wait(const Ready& ready);
    void notify();

   private:
    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable wake_;
  };

  void work(int index);
  void run_if_offered(int index);

  std::vector<Slot> slots_;
  std::vector<std::thread> workers_;
  const TaskRef* task_ = nullptr;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> busy_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;
  Signal offered_;
  Signal finished_;
};

/// The device's pool, started on first use.
ThreadPool& pool_of(Device device);

}  // namespace ramet::cpu
