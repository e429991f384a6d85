// Streams and events. Work is put off for as long as the rules allow, so a missing wait gives a wrong result
// every time. There is no default stream: the back end must not use it.

#include <utility>

#include "cuda/simulator/machine.h"
#include "cuda/simulator/simulator.h"

using namespace ramet::simulator;

struct CUevent_st {  // NOLINT(readability-identifier-naming)
  int device = 0;
  cudaStream_t stream = nullptr;  // Null until it is recorded.
  uint64_t position = 0;
};

namespace {

cudaError_t health_of(int device) {
  return machine().gpus[device].faulted ? cudaErrorLaunchFailure : cudaSuccess;
}

cudaError_t run_until(cudaStream_t stream, uint64_t position) {
  if (stream == nullptr) return cudaSuccess;
  while (stream->finished < position) {
    stream->pending.front()();
    stream->pending.pop_front();
    ++stream->finished;
  }
  return health_of(stream->device);
}

/// Every other question about unfinished work finishes it, so that callers meet both answers and polling
/// ends.
cudaError_t query(cudaStream_t stream, uint64_t position) {
  thread_local bool refused = false;
  if (stream != nullptr && stream->finished < position) {
    refused = !refused;
    if (refused) return cudaErrorNotReady;
  }
  return run_until(stream, position);
}

}  // namespace

namespace ramet::simulator {

bool is_stream(cudaStream_t stream) {
  return stream != nullptr && stream != cudaStreamLegacy && stream != cudaStreamPerThread &&
         !stream->destroyed;
}

bool is_running(cudaStream_t stream) { return is_stream(stream) && !stream->captured; }

void submit(cudaStream_t stream, int reach, std::function<void()> work) {
  std::function<void()> guarded = [device = stream->device, reach, run = std::move(work)] {
    if (machine().gpus[device].faulted) return;
    try {
      const MemoryAccess access(reach);
      run();
    } catch (const std::exception& error) {
      machine().gpus[device].faulted = true;
      machine().fault = error.what();
    }
  };
  stream->captured ? stream->captured->push_back(std::move(guarded))
                   : stream->pending.push_back(std::move(guarded));
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  return runtime_call(__func__, [&] {
    if (!is_stream(stream) || stream->device != current_device()) return cudaErrorInvalidResourceHandle;
    submit(stream, kAllDevices, std::move(work));
    return cudaSuccess;
  });
}

void submit_wait(cudaStream_t stream, cudaStream_t other, uint64_t position) {
  stream->pending.emplace_back([other, position] { run_until(other, position); });
}

cudaError_t finish_stream(cudaStream_t stream) { return run_until(stream, stream->submitted()); }

cudaError_t finish_device(int device) {
  std::deque<CUstream_st>& streams = machine().streams;
  for (size_t i = 0; i < streams.size(); ++i) {
    CUstream_st& stream = streams[machine().reversed ? streams.size() - 1 - i : i];
    if (stream.device == device) run_until(&stream, stream.submitted());
  }
  return health_of(device);
}

}  // namespace ramet::simulator

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(__func__, [] {
    // It is invalid while any thread captures on the device, whatever the mode, and ruins that capture.
    bool is_capturing = false;
    for (CUstream_st& stream : machine().streams) {
      if (stream.captured && stream.device == current_device())
        is_capturing = stream.capture_is_spoilt = true;
    }
    return is_capturing ? cudaErrorStreamCaptureUnsupported : finish_device(current_device());
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return runtime_call(__func__, [&] {
    *stream = &machine().streams.emplace_back(CUstream_st{.device = current_device()});
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    if (!is_stream(stream)) return cudaErrorInvalidResourceHandle;
    stream->destroyed = true;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(
      __func__, [&] { return is_running(stream) ? finish_stream(stream) : cudaErrorInvalidResourceHandle; });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    return is_running(stream) ? query(stream, stream->submitted()) : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return runtime_call(__func__, [&] {
    if (!is_running(stream) || event == nullptr) return cudaErrorInvalidResourceHandle;
    submit_wait(stream, event->stream, event->position);
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return runtime_call(__func__, [&] {
    *event = new CUevent_st{.device = current_device()};
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(__func__, [&] {
    delete event;
    return event != nullptr ? cudaSuccess : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    if (!is_running(stream) || event == nullptr || event->device != stream->device) {
      return cudaErrorInvalidResourceHandle;
    }
    event->stream = stream;
    event->position = stream->submitted();
    return cudaSuccess;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call(__func__, [&] {
    return event != nullptr ? run_until(event->stream, event->position) : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call(__func__, [&] {
    return event != nullptr ? query(event->stream, event->position) : cudaErrorInvalidResourceHandle;
  });
}
