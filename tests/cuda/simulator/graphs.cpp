// Stream capture. As on a GPU, a graph keeps the arguments and addresses that its work had when it was
// captured.

#include <utility>

#include "cuda/simulator/machine.h"

using namespace ramet::simulator;

struct CUgraph_st {  // NOLINT(readability-identifier-naming)
  int device;
  std::vector<std::function<void()>> work;
};

struct CUgraphExec_st : CUgraph_st {};  // NOLINT(readability-identifier-naming)

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return runtime_call(__func__, [&] {
    if (!is_running(stream)) return cudaErrorIllegalState;
    // The other modes forbid calls, such as cudaMalloc, that nothing here would refuse.
    if (mode != cudaStreamCaptureModeRelaxed) return cudaErrorNotSupported;
    stream->captured.emplace();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return runtime_call(__func__, [&] {
    if (!is_stream(stream) || !stream->captured) return cudaErrorIllegalState;
    std::vector<std::function<void()>> work = *std::exchange(stream->captured, std::nullopt);
    if (std::exchange(stream->capture_is_spoilt, false)) return cudaErrorStreamCaptureInvalidated;
    *graph = new CUgraph_st{stream->device, std::move(work)};
    return cudaSuccess;
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return runtime_call(__func__, [&] {
    if (graph == nullptr || nodes != nullptr) return cudaErrorInvalidValue;
    *count = graph->work.size();
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return runtime_call(__func__, [&] {
    if (graph == nullptr) return cudaErrorInvalidValue;
    *executable = new CUgraphExec_st{*graph};
    return cudaSuccess;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    if (executable == nullptr || !is_running(stream) || stream->device != executable->device)
      return cudaErrorInvalidResourceHandle;
    stream->pending.insert(stream->pending.end(), executable->work.begin(), executable->work.end());
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call(__func__, [&] {
    delete graph;
    return graph != nullptr ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return runtime_call(__func__, [&] {
    delete executable;
    return executable != nullptr ? cudaSuccess : cudaErrorInvalidValue;
  });
}
