#include <ramet/core/cuda/index_errors.h>

#include <mutex>

namespace ramet::cuda {
namespace {

void clear(Queue& queue, IndexError* record) {
  RAMET_CUDA(cudaMemsetAsync, record, 0, sizeof(IndexError), queue.stream());
  RAMET_CUDA(cudaStreamSynchronize, queue.stream());
}

}  // namespace

IndexError* index_error_record(Queue& queue) {
  static constinit std::mutex mutex;
  static constinit std::array<IndexError*, Device::kMaxIndex + 1> records{};
  const std::scoped_lock lock(mutex);
  IndexError*& record = records[queue.device().index()];
  if (record == nullptr) {
    void* memory = nullptr;
    RAMET_CUDA(cudaMalloc, &memory, sizeof(IndexError));
    record = static_cast<IndexError*>(memory);
    clear(queue, record);
  }
  return record;
}

IndexErrorReader::IndexErrorReader(Queue& queue) : queue_(queue) {
  void* memory = nullptr;
  RAMET_CUDA(cudaHostAlloc, &memory, sizeof(IndexError), cudaHostAllocDefault);
  on_host_ = static_cast<IndexError*>(memory);
}

void IndexErrorReader::fetch() {
  RAMET_CUDA(cudaMemcpyAsync, on_host_, index_error_record(queue_), sizeof(IndexError),
             cudaMemcpyDeviceToHost, queue_.stream());
}

void IndexErrorReader::throw_if_any() {
  if (on_host_->raised != IndexError::kWritten) return;
  clear(queue_, index_error_record(queue_));
  kernels::throw_out_of_range(on_host_->range, on_host_->value, on_host_->position);
}

}  // namespace ramet::cuda
