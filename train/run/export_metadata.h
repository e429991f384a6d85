#pragma once

// An exported file says how to prepare inputs as training did, and names no path of the machine that trained.

#include <ramet/io/safetensors.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train {

/// Says in `Preprocessing::values` which image formats a run reads. That concerns its own files, and no
/// export.
inline constexpr const char* kImageRevisionKey = "image_revision";

struct ExportedData {
  /// The type and the other options of a config's `data` that shape a sample.
  Json section = {};
  Preprocessing fitted = {};
};

io::Metadata export_metadata(const Json& section, const Preprocessing& fitted);
/// The same for a safetensors file, whose keys any program may have written, and so with Ramet's name.
io::Metadata safetensors_metadata(const Json& section, const Preprocessing& fitted);
/// Nothing for a file that Ramet did not export.
std::optional<ExportedData> read_safetensors_metadata(const io::Metadata& metadata, const std::string& file);

}  // namespace ramet::train
