#pragma once

#include <ramet/core/cuda/runtime/queue.h>
#include <ramet/core/kernels/graph.h>
#include <ramet/core/runtime/allocator.h>

namespace ramet::cuda {

/// A queue's means of capturing graphs.
///
/// A graph's addresses are frozen, so its tensors come from an allocator of their own, which borrows blocks
/// from the GPU's and leaves them with the graph. Work is captured on a stream that no other thread knows, so
/// others can go on waiting for the queue meanwhile. A graph that is interrupted consists of several CUDA
/// graphs, which share that memory.
class Capture final : Allocator {
 public:
  explicit Capture(Queue& queue);

  std::unique_ptr<kernels::Graph> run(const std::function<void()>& function);

  // For the time of `run`.
  cudaStream_t stream() const { return stream_; }
  Tensor allocate(const Dims& sizes, const Dims& strides, const TensorOptions& options);
  /// A copy on the GPU, made now and kept by the graph.
  Tensor constant(const Tensor& on_host);
  /// See `kernels::interrupt_graph`.
  void interrupt(std::function<void()> action);

 private:
  class CapturedGraph;

  void begin_part();
  void end_part();

  std::optional<void*> system_allocate(int64_t bytes) override;
  void system_free(void* block, int64_t bytes) override;

  Queue& queue_;
  cudaStream_t stream_ = nullptr;
  std::unordered_map<void*, Tensor> borrowed_;
  CapturedGraph* growing_ = nullptr;
};

}  // namespace ramet::cuda
