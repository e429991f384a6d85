#pragma once

// How GGUF files hold numbers.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ramet::io {

struct GgufType {
  std::string_view name;
  /// Its number in a tensor's description, and in "general.file_type".
  uint32_t id;
  uint32_t file_type;
  /// A row is a whole number of blocks.
  int64_t block_values;
  int64_t block_bytes;
  /// Appends the blocks of finite `values`. Returns false if one is too large for the type.
  bool (*encode)(std::span<const float> values, std::string& bytes);
};

extern const GgufType kGgufF32;
extern const GgufType kGgufF16;
extern const GgufType kGgufBF16;
extern const GgufType kGgufQ8_0;
extern const GgufType kGgufQ4_0;

}  // namespace ramet::io
