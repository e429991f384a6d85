#pragma once

#include <cuda_runtime.h>

#include <string_view>

namespace ramet::cuda {

[[noreturn]] void throw_runtime_error(cudaError_t status, std::string_view call);

inline void check_status(cudaError_t status, std::string_view call) {
  if (status != cudaSuccess) throw_runtime_error(status, call);
}

/// Memory of the current GPU, outside the caching allocator. Null if it has no room.
void* try_to_allocate(size_t bytes);

}  // namespace ramet::cuda

/// RAMET_CUDA(cudaFunction, arguments...): makes the call, and throws an `Error` that names it if it fails.
#define RAMET_CUDA(function, ...) ::ramet::cuda::check_status(function(__VA_ARGS__), #function)
