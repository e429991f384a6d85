#pragma once

#include <ramet/core/cuda/runtime/queue.h>

namespace ramet::cuda {

/// A queue's means of copying from the host without waiting for the GPU.
///
/// The bytes go through pinned memory to a buffer on the GPU, on a stream of their own, and so travel while
/// earlier kernels still run. Only the last hop is in the queue's order, since those kernels may still be
/// using the destination's memory.
class Uploader {
 public:
  explicit Uploader(Queue& queue);

  /// `from` may change as soon as this returns.
  void upload(std::byte* to, const std::byte* from, int64_t bytes);

 private:
  /// Segments are filled in turn. With all of them in flight the host is far enough ahead, and waits.
  struct Ring {
    static constexpr int kSegments = 8;

    int64_t segment_bytes;
    std::byte* pinned = nullptr;
    std::byte* on_gpu = nullptr;  // Null if the GPU had no room for it.
    std::array<cudaEvent_t, kSegments> emptied = {};
    int segment = 0;
    int64_t filled = 0;

    void allocate();
    /// The offset of `bytes` free bytes, in what is then the current segment.
    int64_t reserve(int64_t bytes);
  };

  void upload_piece(Ring& ring, std::byte* to, const std::byte* from, int64_t bytes);

  Queue& queue_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t arrived_ = nullptr;
  /// Each is allocated by the first upload of its size, so later steps ask the driver for nothing.
  std::array<Ring, 4> rings_ = {{{512 << 10}, {2 << 20}, {8 << 20}, {32 << 20}}};
};

}  // namespace ramet::cuda
