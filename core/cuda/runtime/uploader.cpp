#include <ramet/core/cuda/runtime/uploader.h>

#include <algorithm>
#include <cstring>

namespace ramet::cuda {
namespace {

/// Up to here, a second hop takes longer than the transfer that it would hide.
constexpr int64_t kDirectBytes = 64 << 10;
constexpr int64_t kAlignment = 256;

}  // namespace

void Uploader::Ring::allocate() {
  for (cudaEvent_t& event : emptied) RAMET_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
  if (on_gpu == nullptr) on_gpu = static_cast<std::byte*>(try_to_allocate(kSegments * segment_bytes));
  RAMET_CUDA(cudaHostAlloc, &pinned, kSegments * segment_bytes, cudaHostAllocDefault);
}

int64_t Uploader::Ring::reserve(int64_t bytes) {
  if (pinned == nullptr) allocate();
  if (filled + bytes > segment_bytes) {
    const int next = (segment + 1) % kSegments;
    RAMET_CUDA(cudaEventSynchronize, emptied[next]);
    segment = next;
    filled = 0;
  }
  const int64_t offset = segment * segment_bytes + filled;
  filled += (bytes + kAlignment - 1) / kAlignment * kAlignment;
  return offset;
}

Uploader::Uploader(Queue& queue) : queue_(queue) {
  RAMET_CUDA(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking);
  RAMET_CUDA(cudaEventCreateWithFlags, &arrived_, cudaEventDisableTiming);
}

void Uploader::upload(std::byte* to, const std::byte* from, int64_t bytes) {
  Ring& ring = *std::find_if(rings_.begin(), rings_.end() - 1,
                             [&](const Ring& candidate) { return bytes <= candidate.segment_bytes; });
  for (int64_t done = 0; done < bytes; done += ring.segment_bytes) {
    upload_piece(ring, to + done, from + done, std::min(ring.segment_bytes, bytes - done));
  }
}

void Uploader::upload_piece(Ring& ring, std::byte* to, const std::byte* from, int64_t bytes) {
  const int64_t offset = ring.reserve(bytes);
  const void* pinned = std::memcpy(ring.pinned + offset, from, bytes);
  if (bytes <= kDirectBytes || ring.on_gpu == nullptr) {
    RAMET_CUDA(cudaMemcpyAsync, to, pinned, bytes, cudaMemcpyHostToDevice, queue_.stream());
  } else {
    RAMET_CUDA(cudaMemcpyAsync, ring.on_gpu + offset, pinned, bytes, cudaMemcpyHostToDevice, stream_);
    RAMET_CUDA(cudaEventRecord, arrived_, stream_);
    RAMET_CUDA(cudaStreamWaitEvent, queue_.stream(), arrived_, 0);
    RAMET_CUDA(cudaMemcpyAsync, to, ring.on_gpu + offset, bytes, cudaMemcpyDeviceToDevice, queue_.stream());
  }
  queue_.submitted();
  RAMET_CUDA(cudaEventRecord, ring.emptied[ring.segment], queue_.stream());
}

}  // namespace ramet::cuda
