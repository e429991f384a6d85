#pragma once

#include <ramet/io/text/unicode.h>

#include <filesystem>

namespace ramet::train {

/// The format that a file's name asks for, such as ".csv", however it is capitalised.
inline std::string format_of(const std::filesystem::path& file) {
  return io::loose_key(io::to_valid_utf8(file.extension().string()));
}

}  // namespace ramet::train
