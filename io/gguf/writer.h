#pragma once

// GGUF version 3, the file format of llama.cpp.

#include <ramet/core/tensor.h>
#include <ramet/io/gguf/blocks.h>
#include <ramet/io/gguf/metadata.h>

#include <filesystem>

namespace ramet::io {

struct GgufTensor {
  std::string name;
  /// On the CPU, with any strides. The last dimension is a row, and the file joins all others into one.
  Tensor values;
  /// Its blocks must divide a row.
  const GgufType* type = &kGgufF32;
};

/// Writes the file atomically, a few megabytes at a time, and returns its size. A value that is not finite,
/// or too large for its type, is an `InputError`.
int64_t write_gguf(const std::filesystem::path& path, const GgufMetadata& metadata,
                   const std::vector<GgufTensor>& tensors);

}  // namespace ramet::io
