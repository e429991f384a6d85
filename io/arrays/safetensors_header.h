#pragma once

#include <ramet/io/files/input_file.h>
#include <ramet/io/safetensors.h>

namespace ramet::io {

inline constexpr std::string_view kMetadataKey = "__metadata__";

struct SafetensorsEntry {
  std::string name = {};
  std::string dtype = {};
  std::vector<uint64_t> shape = {};
  uint64_t begin = 0;  ///< Offsets count from the end of the header.
  uint64_t end = 0;
};

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries = {};
  Metadata metadata = {};
};

/// Rejects `file` unless `json` has the form of a header. Whether its numbers fit is left to the caller.
SafetensorsHeader parse_safetensors_header(const InputFile& file, std::string_view json);
std::string format_safetensors_header(const SafetensorsHeader& header);

}  // namespace ramet::io
