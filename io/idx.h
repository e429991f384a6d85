#pragma once

#include <ramet/core/tensor.h>

#include <filesystem>

namespace ramet::io {

/// Reads a file in MNIST's format, plain or gzip whatever its name, as a contiguous tensor on `cpu`. Signed
/// 8- and 16-bit integers are widened to int32.
Tensor read_idx(const std::filesystem::path& path);

}  // namespace ramet::io
