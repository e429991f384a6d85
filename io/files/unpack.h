#pragma once

#include <ramet/io/files/input_file.h>

namespace ramet::io {

/// How far compressed data may expand. Small files, such as sorted labels, may pack as well as they like.
inline constexpr uint64_t kAlwaysUnpacked = uint64_t{64} << 20;
/// Text and images of digits pack about 5 to 1.
inline constexpr uint64_t kHighestRatio = 100;

/// Rejects `file` if so many `packed` bytes of its `format` may not give so many `unpacked` ones.
void check_expansion(const InputFile& file, std::string_view format, uint64_t packed, uint64_t unpacked);

/// `file` itself, or its content if that shows gzip or Zstandard. The content is `spooled`.
InputFile unpacked(const InputFile& file);

/// That of the name without ".gz" or ".zst", in lower case: ".csv" for "a.CSV.gz".
std::string content_extension(const std::filesystem::path& path);

}  // namespace ramet::io
