#pragma once

#include <ramet/core/tensor.h>

#include <filesystem>

namespace ramet::train {

/// The weights in a safetensors file, a checkpoint folder or a run folder.
NamedTensors read_weights(const std::filesystem::path& source);

/// Writes a run's or a checkpoint's weights under every name, as PyTorch's `load_state_dict` expects them.
/// `dtype` applies to floating-point tensors. Returns what it wrote.
NamedTensors export_safetensors(const std::filesystem::path& run, const std::filesystem::path& file,
                                std::optional<DType> dtype = {});

}  // namespace ramet::train
