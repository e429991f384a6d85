#pragma once

#include <filesystem>
#include <string>

namespace ramet::train {

/// A text file as UTF-8 with "\n" line ends and no byte-order mark, whether an editor saved it as UTF-8,
/// UTF-16 or Windows-1252.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace ramet::train
