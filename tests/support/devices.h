#pragma once

#include <ramet/core/cuda.h>

namespace ramet::testing {

/// Set by the flag --on-gpu, which also makes cuda:0 the default device.
inline bool on_gpu = false;

/// Distinct devices: the GPUs first if the suite runs on them, and then `cpu:number`.
inline Device device(int number) { return {on_gpu && number < cuda::device_count() ? kCUDA : kCPU, number}; }

}  // namespace ramet::testing
