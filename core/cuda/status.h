#pragma once

#include <cuda_runtime.h>

#include <string_view>

namespace ramet::cuda {

[[noreturn]] void throw_runtime_error(cudaError_t status, std::string_view call);

inline void check_status(cudaError_t status, std::string_view call) {
  if (status != cudaSuccess) throw_runtime_error(status, call);
}

}  // namespace ramet::cuda

/// RAMET_CUDA(cudaFunction, arguments...): makes the call, and throws an `Error` that names it if it fails.
#define RAMET_CUDA(function, ...) ::ramet::cuda::check_status(function(__VA_ARGS__), #function)
