// What the simulated GPUs say of themselves, and how they start kernels.

#include <algorithm>
#include <cstdio>
#include <limits>

#include "cuda/simulator/grid.h"
#include "cuda/simulator/machine.h"
#include "cuda/simulator/simulator.h"
#include "cuda/simulator/versions.h"

using namespace ramet::simulator;

namespace {

/// So few that a modest tensor already takes a kernel's loop round more than once.
constexpr int kMultiprocessors = 2;

cudaError_t check_shape(const cudaLaunchConfig_t& config, const void* kernel) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (grid.y != 1 || grid.z != 1 || block.y != 1 || block.z != 1) return cudaErrorNotSupported;
  if (grid.x == 0 || grid.x > unsigned{std::numeric_limits<int>::max()} || block.x == 0 ||
      block.x > kMaxThreads) {
    return cudaErrorInvalidConfiguration;
  }
  const auto& limits = machine().gpus[current_device()].raised_shared_limits;
  const size_t limit = limits.contains(kernel) ? limits.at(kernel) : kDefaultSharedBytes;
  return config.dynamicSmemBytes <= limit ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace

cudaError_t ramet::simulator::submit_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                                            std::span<const void* const> pointers,
                                            std::function<void()> thread) {
  return runtime_call("cudaLaunchKernelEx", [&] {
    if (!is_stream(config.stream) || config.stream->device != current_device())
      return cudaErrorInvalidResourceHandle;
    if (const cudaError_t status = check_shape(config, kernel); status != cudaSuccess) return status;
    const auto reachable = [&](const void* pointer) {
      return pointer == nullptr || is_device_memory(config.stream, pointer, 0) ||
             is_pinned_memory(pointer, 0);
    };
    if (!std::ranges::all_of(pointers, reachable)) return cudaErrorIllegalAddress;
    submit(config.stream, current_device(), [config, body = std::move(thread)] {
      run_grid(config.gridDim.x, config.blockDim.x, config.dynamicSmemBytes, body);
    });
    return cudaSuccess;
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return runtime_call(__func__, [&] {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaErrorNotSupported;
    if (static_cast<size_t>(value) > kMaxSharedBytes) return cudaErrorInvalidValue;
    machine().gpus[current_device()].raised_shared_limits[kernel] = value;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call(__func__, [&] {
    *count = static_cast<int>(machine().gpus.size());
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call(__func__, [&] {
    if (!is_device(device)) return cudaErrorInvalidDevice;
    current_device() = device;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call(__func__, [&] {
    *device = current_device();
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call(__func__, [&] {
    if (!is_device(device)) return cudaErrorInvalidDevice;
    *properties = {};
    std::snprintf(properties->name, sizeof(properties->name), "Simulated GPU");
    properties->uuid.bytes[0] = static_cast<char>(device + 1);
    properties->major = capability_of(device) / 10;
    properties->minor = capability_of(device) % 10;
    properties->multiProcessorCount = kMultiprocessors;
    properties->totalGlobalMem = machine().gpus[device].total_bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return runtime_call(__func__, [&] {
    if (!is_device(device)) return cudaErrorInvalidDevice;
    switch (attribute) {
      case cudaDevAttrMultiProcessorCount: *value = kMultiprocessors; break;
      case cudaDevAttrComputeCapabilityMajor: *value = capability_of(device) / 10; break;
      case cudaDevAttrComputeCapabilityMinor: *value = capability_of(device) % 10; break;
      case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = kMaxSharedBytes; break;
      default: return cudaErrorNotSupported;
    }
    return cudaSuccess;
  });
}

const char* cudaGetErrorName(cudaError_t status) {
#define RAMET_NAME_OF(error) \
  case error: return #error
  switch (status) {
    RAMET_NAME_OF(cudaSuccess);
    RAMET_NAME_OF(cudaErrorIllegalAddress);
    RAMET_NAME_OF(cudaErrorInvalidConfiguration);
    RAMET_NAME_OF(cudaErrorInvalidDevice);
    RAMET_NAME_OF(cudaErrorInvalidResourceHandle);
    RAMET_NAME_OF(cudaErrorInvalidValue);
    RAMET_NAME_OF(cudaErrorLaunchFailure);
    RAMET_NAME_OF(cudaErrorMemoryAllocation);
    RAMET_NAME_OF(cudaErrorNoDevice);
    RAMET_NAME_OF(cudaErrorNotReady);
    RAMET_NAME_OF(cudaErrorNotSupported);
    RAMET_NAME_OF(cudaErrorStreamCaptureInvalidated);
    RAMET_NAME_OF(cudaErrorStreamCaptureUnsupported);
    default: return "cudaErrorUnknown";
  }
}

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaErrorLaunchFailure: return machine().fault.c_str();
    case cudaErrorIllegalAddress: return "an argument points outside the device's memory";
    case cudaErrorInvalidResourceHandle:
      return "a stream or an event is null, destroyed or on another device";
    case cudaErrorNotSupported: return "the simulator does not model this";
    case cudaErrorUnknown: return "a test asked for this failure";
    default: return "the simulator refused the call";
  }
}
