#pragma once

#include <ramet/core/tensor.h>

#include <filesystem>

namespace ramet::io {

/// Reads what `numpy.save` wrote, as a contiguous tensor on `cpu`. Integer types that Ramet lacks are widened
/// to int32 or int64. Where nothing needs converting the tensor maps the file, which may then exceed memory;
/// writing to the tensor leaves the file alone.
Tensor read_npy(const std::filesystem::path& path);

/// Writes atomically, in C order. NumPy has no bfloat16, so that is written as float32.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace ramet::io
