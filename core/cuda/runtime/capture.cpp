#include <ramet/core/check.h>
#include <ramet/core/cuda/runtime/capture.h>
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

std::unique_ptr<kernels::Graph> capture_graph(Device device, const std::function<void()>& function) {
  return Queue::of(device).resource<Capture>().run(function);
}

void interrupt_graph(Device device, const std::function<void()>& action) {
  Capture* capture = Queue::of(device).capture();
  RAMET_CHECK(capture != nullptr, "no CUDA graph is being captured on {}", device);
  capture->interrupt(action);
}

RAMET_REGISTER_KERNEL(capture_graph, CUDA, capture_graph);
RAMET_REGISTER_KERNEL(interrupt_graph, CUDA, interrupt_graph);

}  // namespace

class Capture::CapturedGraph final : public kernels::Graph {
 public:
  explicit CapturedGraph(Capture& owner) : owner_(owner) {}
  /// A launch under way is not cut short, and the next users of its memory come after it in the queue.
  ~CapturedGraph() override {
    parts_.clear();  // An action may hold tensors of this graph.
    if (owner_.growing_ == this) owner_.growing_ = nullptr;
    owner_.empty_cache();
  }
  CapturedGraph(const CapturedGraph&) = delete;
  CapturedGraph& operator=(const CapturedGraph&) = delete;

  const Tensor& keep(Tensor memory) { return memory_.emplace_back(std::move(memory)); }
  void append(std::function<void()> action) { parts_.push_back(std::move(action)); }
  void append(cudaGraph_t graph) {
    cudaGraphExec_t made = nullptr;
    RAMET_CUDA(cudaGraphInstantiate, &made, graph, 0);
    append(
        [&queue = owner_.queue_, executable = std::shared_ptr<CUgraphExec_st>(made, cudaGraphExecDestroy)] {
          RAMET_CUDA(cudaGraphLaunch, executable.get(), queue.stream());
          queue.submitted();
        });
  }

  void replay() override {
    Queue::of(owner_.queue_.device()).wait_for_all();
    for (const std::function<void()>& part : parts_) part();
  }

 private:
  Capture& owner_;
  std::vector<std::function<void()>> parts_;
  std::vector<Tensor> memory_;
};

Capture::Capture(Queue& queue) : Allocator(queue.device()), queue_(queue) {
  RAMET_CUDA(cudaStreamCreateWithFlags, &stream_, cudaStreamNonBlocking);
}

std::unique_ptr<kernels::Graph> Capture::run(const std::function<void()>& function) {
  auto graph = std::make_unique<CapturedGraph>(*this);
  growing_ = graph.get();
  begin_part();
  try {
    const Diversion into_graph(queue_, this);
    function();
  } catch (...) {
    if (cudaGraph_t part = nullptr; cudaStreamEndCapture(stream_, &part) == cudaSuccess)
      cudaGraphDestroy(part);
    static_cast<void>(cudaGetLastError());
    throw;
  }
  end_part();
  empty_cache();
  growing_ = nullptr;
  return graph;
}

void Capture::interrupt(std::function<void()> action) {
  end_part();
  growing_->append(std::move(action));
  begin_part();
}

void Capture::begin_part() {
  // The relaxed mode lets the allocator and the uploader work meanwhile, on the queue's own stream.
  RAMET_CUDA(cudaStreamBeginCapture, stream_, cudaStreamCaptureModeRelaxed);
}

void Capture::end_part() {
  cudaGraph_t captured = nullptr;
  RAMET_CUDA(cudaStreamEndCapture, stream_, &captured);
  const GraphHandle part(captured, cudaGraphDestroy);
  size_t nodes = 0;
  RAMET_CUDA(cudaGraphGetNodes, part.get(), nullptr, &nodes);
  if (nodes > 0) growing_->append(part.get());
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
