#pragma once

// Which GPUs and libraries are simulated.

#include <cstddef>

namespace ramet::simulator {

/// The compute capability, such as 90 for 9.0. RAMET_SIMULATOR_CAPABILITY lists one for each GPU, and the
/// last serves the rest.
int capability_of(int device);

/// From now on the stand-in is this version of cuDNN, such as 91500, with its known faults.
void set_cudnn_version(size_t version);

}  // namespace ramet::simulator
