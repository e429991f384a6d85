#pragma once

// Which factors of a product or a convolution tensor cores take, and the warnings when they do not.

#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/cuda/runtime/gpu_traits.h>
#include <ramet/core/runtime/warning.h>

namespace ramet::cuda {

/// Whether the GPU of `factor` has tensor cores for `format`, which came with Ampere. It warns if not.
inline bool has_tensor_cores_for(std::string_view format, const Tensor& factor) {
  if (GpuTraits::of(factor.device()).is_ampere_or_later()) return true;
  warn_once(format,
            fmt::format("{} has no tensor cores for {}, which came with Ampere, so it multiplies in float32",
                        factor.device(), format));
  return false;
}

/// The dtype to multiply `factor` in. The libraries emulate bfloat16 far more slowly than float32 runs.
inline DType supported_dtype(const Tensor& factor) {
  return factor.dtype() == kBFloat16 && !has_tensor_cores_for("bf16", factor) ? kFloat32 : factor.dtype();
}

inline bool uses_tf32(const Tensor& factor) {
  return factor.dtype() == kFloat32 && allows_tf32() && has_tensor_cores_for("tf32", factor);
}

inline bool expects_tensor_cores(const Tensor& factor) {
  return (element_size(factor.dtype()) == 2 && supported_dtype(factor) == factor.dtype()) ||
         uses_tf32(factor);
}

inline void warn_of_no_tensor_cores(std::string_view library, const std::string& work) {
  warn_once(library,
            fmt::format(
                "{} runs without tensor cores, as {} offers none for it; sizes that 8 divides suit them best",
                work, library));
}

}  // namespace ramet::cuda
