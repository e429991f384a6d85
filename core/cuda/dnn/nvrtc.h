#pragma once

// NVRTC, with which cuDNN compiles its attention kernels.

#include <string>

namespace ramet::cuda::dnn {

struct Nvrtc {
  std::string version;  // Empty if it was not found.
  std::string problem;  // Empty if it can compile.
};

/// Loads it on the first call, with its built-in headers. NVRTC asks the loader for those by name alone,
/// which fails where NVIDIA's wheels put them, unless they are loaded already.
const Nvrtc& load_nvrtc();

}  // namespace ramet::cuda::dnn
