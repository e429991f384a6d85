#pragma once

#include <ramet/core/cuda/runtime/status.h>
#include <ramet/core/tensor.h>

#include <array>
#include <atomic>
#include <map>

namespace ramet::cuda {

class Capture;

/// One thread's stream on one GPU.
///
/// Tensors pass between threads freely. Each block of memory remembers which queues have used it, and a queue
/// that takes a pointer to it first waits, on the GPU, for what those others have submitted.
class Queue {
 public:
  /// How many threads may use one GPU at a time.
  static constexpr int kMaxQueues = 64;

  /// The calling thread's, which it passes on to a later thread when it ends. Also makes `device` current.
  static Queue& of(Device device);

  Queue(Device device, int number);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  Device device() const { return device_; }
  /// Where work goes: during a capture, into the graph.
  cudaStream_t stream() const { return work_stream_; }
  /// The capture under way, or null.
  Capture* capture() const { return capture_; }
  /// Sends work to `capture` from now on, or with null to the GPU again.
  void divert(Capture* capture);
  int multiprocessors() const { return multiprocessors_; }

  /// The first element of `tensor`, for work that is about to be submitted here. Null if it is undefined.
  template <class T = void>
  T* use(const Tensor& tensor) {
    return static_cast<T*>(use_memory(tensor));
  }
  /// Call after putting work on `stream()`.
  void submitted() { ++submissions_; }

  /// Makes what is submitted here from now on wait for what `other` has submitted so far. `other` is on the
  /// same GPU, or is this thread's queue on another.
  void wait_for(Queue& other);
  /// The same for every other queue of this GPU, ahead of work that does not say which tensors it uses.
  void wait_for_all();
  /// Makes this queue the only user of a block that has just come from the allocator.
  void take_over(const Tensor& fresh);
  /// Waits on the host for this queue, then reports a bad index that a kernel on its GPU has met.
  void synchronize();

  /// This queue's instance of `T`, made from the queue on first use and never destroyed: a library's handle,
  /// a cache of plans, a staging area.
  template <class T>
  T& resource() {
    static constexpr char kKey = 0;
    void*& slot = resources_[&kKey];
    if (slot == nullptr) slot = new T(*this);
    return *static_cast<T*>(slot);
  }

 private:
  void* use_memory(const Tensor& tensor);
  void wait_for_users(uint64_t users);

  Device device_;
  int number_;
  int multiprocessors_ = 0;
  cudaStream_t stream_ = nullptr;
  cudaStream_t work_stream_ = nullptr;
  Capture* capture_ = nullptr;
  cudaEvent_t marker_ = nullptr;
  std::atomic<uint64_t> submissions_ = 0;
  std::array<uint64_t, kMaxQueues>
      waited_for_{};  // Each other queue's `submissions_` at our last wait for it.
  std::map<const void*, void*> resources_;
};

}  // namespace ramet::cuda
