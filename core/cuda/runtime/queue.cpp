#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/cuda/runtime/capture.h>
#include <ramet/core/cuda/runtime/index_errors.h>
#include <ramet/core/cuda/runtime/queue.h>
#include <ramet/core/runtime/allocator.h>

#include <bit>
#include <mutex>
#include <utility>

namespace ramet::cuda {
namespace {

/// Queues are never destroyed: the runtime may be gone before static objects are, and blocks still name them.
class DeviceQueues {
 public:
  static DeviceQueues& of(Device device) {
    static auto* all = new std::vector<DeviceQueues>(device_count());
    return (*all)[device.index()];
  }

  Queue& borrow(Device device) {
    const std::scoped_lock lock(mutex_);
    if (!idle_.empty()) {
      Queue* queue = idle_.back();
      idle_.pop_back();
      return *queue;
    }
    RAMET_CHECK(count_ < Queue::kMaxQueues, "at most {} threads can use {} at a time", Queue::kMaxQueues,
                device);
    queues_[count_] = new Queue(device, count_);
    return *queues_[count_++];
  }

  void give_back(Queue& queue) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(&queue);
  }

  Queue& numbered(int number) const { return *queues_[number]; }
  /// A bit for each queue.
  uint64_t all() {
    const std::scoped_lock lock(mutex_);
    return ~uint64_t{0} >> (Queue::kMaxQueues - count_);
  }

 private:
  std::mutex mutex_;
  std::array<Queue*, Queue::kMaxQueues> queues_{};
  int count_ = 0;
  std::vector<Queue*> idle_;
};

struct BorrowedQueues {
  std::array<Queue*, Device::kMaxIndex + 1> by_device{};

  ~BorrowedQueues() {
    for (Queue* queue : by_device) {
      if (queue != nullptr) DeviceQueues::of(queue->device()).give_back(*queue);
    }
  }
};

}  // namespace

Queue& Queue::of(Device device) {
  thread_local BorrowedQueues borrowed;
  Queue*& queue = borrowed.by_device[device.index()];
  if (queue == nullptr) require(device);
  RAMET_CUDA(cudaSetDevice, device.index());
  if (queue == nullptr) queue = &DeviceQueues::of(device).borrow(device);
  return *queue;
}

Queue::Queue(Device device, int number) : device_(device), number_(number) {
  RAMET_CUDA(cudaDeviceGetAttribute, &multiprocessors_, cudaDevAttrMultiProcessorCount, device.index());
  RAMET_CUDA(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking);
  work_stream_ = stream_;
  RAMET_CUDA(cudaEventCreateWithFlags, &marker_, cudaEventDisableTiming);
  // Now, while there is memory for it: a full GPU must still let its tensors be read.
  index_error_record(*this);
}

void Queue::divert(Capture* capture) {
  capture_ = capture;
  work_stream_ = capture != nullptr ? capture->stream() : stream_;
}

void* Queue::use_memory(const Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  RAMET_CHECK(tensor.device() == device_, "a kernel on {} was given a tensor on {}", device_,
              tensor.device());
  const uint64_t self = uint64_t{1} << number_;
  std::atomic<uint64_t>& users = tensor.impl().storage->users();
  if (users.load(std::memory_order_relaxed) != self) wait_for_users(users.fetch_or(self) & ~self);
  return tensor.data_ptr();
}

void Queue::take_over(const Tensor& fresh) {
  const uint64_t self = uint64_t{1} << number_;
  wait_for_users(fresh.impl().storage->users().exchange(self) & ~self);
}

void Queue::wait_for_all() { wait_for_users(DeviceQueues::of(device_).all() & ~(uint64_t{1} << number_)); }

void Queue::wait_for_users(uint64_t users) {
  for (; users != 0; users &= users - 1) {
    const int number = std::countr_zero(users);
    Queue& other = DeviceQueues::of(device_).numbered(number);
    const uint64_t submissions = other.submissions_;
    if (std::exchange(waited_for_[number], submissions) != submissions) wait_for(other);
  }
}

void Queue::wait_for(Queue& other) {
  // An event belongs to one GPU, and a marker is only ever recorded by its queue's thread.
  cudaEvent_t marker = other.device_ == device_ ? marker_ : other.marker_;
  RAMET_CUDA(cudaEventRecord, marker, other.stream_);
  RAMET_CUDA(cudaStreamWaitEvent, stream_, marker, 0);
  submitted();
}

void Queue::synchronize() {
  RAMET_CHECK(capture_ == nullptr, "the host cannot wait for a CUDA graph that is being captured");
  auto& errors = resource<IndexErrorReader>();
  errors.fetch();
  RAMET_CUDA(cudaStreamSynchronize, stream_);
  errors.throw_if_any();
}

}  // namespace ramet::cuda
