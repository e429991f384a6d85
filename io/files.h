#pragma once

// Reading files. One that is missing, unreadable or malformed is an `InputError` that starts with its path.

#include <filesystem>
#include <string>

namespace ramet::io {

/// The whole content of a file or a pipe.
std::string read_file(const std::filesystem::path& path);

}  // namespace ramet::io
