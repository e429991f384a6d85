#pragma once

#include <string>

namespace ramet::cuda {

/// Why NVIDIA's libraries, as they were loaded, cannot work together; empty if they can.
std::string library_mismatch();

}  // namespace ramet::cuda
