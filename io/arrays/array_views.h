#pragma once

// Array files without a copy in memory.

#include <ramet/io/arrays/stored_array.h>
#include <ramet/io/safetensors.h>

namespace ramet::io {

// These read a file that is open. With `Access::Mapped` their tensors must not be written to, and in return
// take no memory of the process's own: see mapped_file.h.

Tensor view_npy(const InputFile& file);
Tensor view_idx(const InputFile& file);
Safetensors view_safetensors(const InputFile& file);

/// Gives `sink` the bytes that `write_safetensors` would write to `path`. If there is a `fetch`, it gives the
/// values of each tensor on `meta` when their turn has come.
void stream_safetensors(const ByteSink& sink, const std::filesystem::path& path, const NamedTensors& tensors,
                        const Metadata& metadata, const std::function<Tensor(const Tensor&)>& fetch = {});

}  // namespace ramet::io
