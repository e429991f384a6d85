#include <ramet/core/cuda/runtime/index_errors.h>

namespace ramet::cuda {
namespace {

void clear(Queue& queue, IndexError* record) {
  RAMET_CUDA(cudaMemsetAsync, record, 0, sizeof(IndexError), queue.stream());
  RAMET_CUDA(cudaStreamSynchronize, queue.stream());
}

}  // namespace

IndexError* index_error_record(Queue& queue) {
  // Needs no lock: a GPU's queues are made one at a time, and the first one's constructor fills this in.
  static constinit std::array<IndexError*, Device::kMaxIndex + 1> records{};
  const int index = queue.device().index();
  if (records[index] == nullptr) {
    IndexError* record = nullptr;
    RAMET_CUDA(cudaMalloc, &record, sizeof(IndexError));
    clear(queue, record);
    records[index] = record;
  }
  return records[index];
}

IndexErrorReader::IndexErrorReader(Queue& queue) : queue_(queue) {
  RAMET_CUDA(cudaHostAlloc, &on_host_, sizeof(IndexError), cudaHostAllocDefault);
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
