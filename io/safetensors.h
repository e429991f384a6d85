#pragma once

#include <ramet/core/tensor.h>

#include <filesystem>
#include <map>
#include <string>

namespace ramet::io {

using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  NamedTensors tensors = {};  ///< In the order of the file's header.
  Metadata metadata = {};
};

/// The tensors are on `cpu` and map the file, so only what is used gets read; writing to them leaves the file
/// alone. Integer types that Ramet lacks are widened to int32 or int64, and 8-bit floats to bfloat16.
Safetensors read_safetensors(const std::filesystem::path& path);

/// Writes atomically, in logical order, with every tensor aligned. The tensors may have any strides and
/// device.
void write_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                       const Metadata& metadata = {});

}  // namespace ramet::io
