#pragma once

// The 8-bit floats of safetensors files. Ramet does not compute in them, and bfloat16 holds each exactly.

#include <ramet/core/tensor.h>

#include <string_view>

namespace ramet::io {

bool is_float8(std::string_view dtype);
/// The bfloat16 values of contiguous uint8 `codes` on the CPU.
Tensor widen_float8(std::string_view dtype, const Tensor& codes);

}  // namespace ramet::io
