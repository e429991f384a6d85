#include <ramet/core/cuda/capture.h>
#include <ramet/core/tensor_making.h>

namespace ramet::cuda {
namespace {

/// Sets where a queue's work goes, for a scope.
class Diversion {
 public:
  Diversion(Queue& queue, Capture* capture) : queue_(queue), before_(queue.capture()) {
    queue.divert(capture);
  }
  ~Diversion() { queue_.divert(before_); }
  Diversion(const Diversion&) = delete;
  Diversion& operator=(const Diversion&) = delete;

 private:
  Queue& queue_;
  Capture* before_;
};

using GraphHandle = std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)>;

GraphHandle capture_on(cudaStream_t stream, const std::function<void()>& function) {
  // The relaxed mode lets the allocator and the uploader work meanwhile, on the queue's own stream.
  RAMET_CUDA(cudaStreamBeginCapture, stream, cudaStreamCaptureModeRelaxed);
  cudaGraph_t graph = nullptr;
  try {
    function();
  } catch (...) {
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    static_cast<void>(cudaGetLastError());
    throw;
  }
  RAMET_CUDA(cudaStreamEndCapture, stream, &graph);
  return {graph, cudaGraphDestroy};
}

std::unique_ptr<kernels::Graph> capture_graph(Device device, const std::function<void()>& function) {
  return Queue::of(device).resource<Capture>().run(function);
}

RAMET_REGISTER_KERNEL(capture_graph, CUDA, capture_graph);

}  // namespace

class Capture::CapturedGraph final : public kernels::Graph {
 public:
  explicit CapturedGraph(Capture& owner) : owner_(owner) {}
  /// A launch under way is not cut short, and the next users of its memory come after it in the queue.
  ~CapturedGraph() override {
    if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
    if (owner_.growing_ == this) owner_.growing_ = nullptr;
    owner_.empty_cache();
  }
  CapturedGraph(const CapturedGraph&) = delete;
  CapturedGraph& operator=(const CapturedGraph&) = delete;

  const Tensor& keep(Tensor memory) { return memory_.emplace_back(std::move(memory)); }
  void instantiate(cudaGraph_t graph) { RAMET_CUDA(cudaGraphInstantiate, &executable_, graph, 0); }

  void replay() override {
    Queue& queue = Queue::of(owner_.queue_.device());
    queue.wait_for_all();
    RAMET_CUDA(cudaGraphLaunch, executable_, queue.stream());
    queue.submitted();
  }

 private:
  Capture& owner_;
  cudaGraphExec_t executable_ = nullptr;
  std::vector<Tensor> memory_;
};

Capture::Capture(Queue& queue) : Allocator(queue.device()), queue_(queue) {
  RAMET_CUDA(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking);
}

std::unique_ptr<kernels::Graph> Capture::run(const std::function<void()>& function) {
  auto graph = std::make_unique<CapturedGraph>(*this);
  growing_ = graph.get();
  const GraphHandle captured = capture_on(stream_, [&] {
    const Diversion into_graph(queue_, this);
    function();
  });
  graph->instantiate(captured.get());
  empty_cache();
  growing_ = nullptr;
  return graph;
}

Tensor Capture::allocate(const Dims& sizes, const Dims& strides, const TensorOptions& options) {
  Allocator& self = *this;
  return make_dense(std::make_shared<detail::Storage>(self, sizes.product() * element_size(options.dtype())),
                    sizes, strides, options);
}

Tensor Capture::constant(const Tensor& on_host) {
  const Diversion to_gpu(queue_, nullptr);
  return growing_->keep(on_host.to(queue_.device()));
}

std::optional<void*> Capture::system_allocate(int64_t bytes) {
  const Diversion to_gpu(queue_, nullptr);
  const Tensor block = empty_strided(bytes, 1, {kUInt8, queue_.device()});
  return borrowed_.emplace(block.data_ptr(), block).first->first;
}

void Capture::system_free(void* block, int64_t /*bytes*/) {
  Tensor memory = std::move(borrowed_.extract(block).mapped());
  if (growing_ != nullptr) growing_->keep(std::move(memory));
}

}  // namespace ramet::cuda
