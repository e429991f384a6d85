#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::io {

/// Rows from the top, each pixel as 8 bits of red, green and blue.
struct Image {
  static constexpr int64_t kChannels = 3;

  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels = {};
};

struct ImageOptions {
  /// If set, a JPEG may be decoded at a half, a quarter or an eighth of its size, which is faster, as long as
  /// each side keeps this many pixels.
  int64_t shortest_side = 0;
};

/// Decodes a JPEG, PNG, WebP or TIFF of any colour type, and turns it upright as its EXIF data says. What is
/// transparent becomes white, and of several frames or pages it takes the first. Anything else, or a damaged
/// file, is an `InputError` that starts with `name`.
Image decode_image(std::string_view bytes, const std::string& name, const ImageOptions& options = {});
Image read_image(const std::filesystem::path& path, const ImageOptions& options = {});

}  // namespace ramet::io
