#pragma once

// What the core and the CUDA back end's library know of each other. Loading the library fills the kernel
// tables.

#include <ramet/core/device.h>

#include <string>

namespace ramet::cuda {

struct Discovery {
  int devices = 0;
  std::string problem;    // Why there are none.
  bool is_fault = false;  // Whether the machine seems to have GPUs all the same.
};

struct Library {
  Discovery (*discover)();
  void (*synchronize)(Device device);
};

/// The library exports a `const Library` under this name.
inline constexpr const char* kLibrarySymbol = "ramet_cuda_library";

/// Whether the machine has a driver, and a fault keeps its GPUs from being used.
bool has_unusable_gpus();
/// Loads the library if need be, and fails unless there is a GPU.
void require_any_device();

}  // namespace ramet::cuda
