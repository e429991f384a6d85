#include <ramet/io/image_formats.h>
#include <ramet/io/stored_array.h>

namespace ramet::io {

namespace {

constexpr int64_t kMostPixels = int64_t{1} << 28;
constexpr int kUpright = 1;

/// From 1 to 8. Viewers show a photo with damaged EXIF data as it is stored, and so does this.
int orientation_in(std::string_view tiff) {
  constexpr uint16_t kOrientationTag = 0x0112;
  constexpr size_t kEntrySize = 12;
  if (tiff.size() < 8) return kUpright;
  const std::endian order = tiff.starts_with("MM") ? std::endian::big : std::endian::little;
  const size_t directory = load<uint32_t>(tiff, 4, order);
  if (directory + 2 > tiff.size()) return kUpright;
  const size_t end =
      std::min(tiff.size(), directory + 2 + kEntrySize * load<uint16_t>(tiff, directory, order));
  for (size_t entry = directory + 2; entry + kEntrySize <= end; entry += kEntrySize) {
    if (load<uint16_t>(tiff, entry, order) != kOrientationTag) continue;
    const int orientation = load<uint16_t>(tiff, entry + 8, order);
    return orientation >= 1 && orientation <= 8 ? orientation : kUpright;
  }
  return kUpright;
}

Image turned(Image stored, int orientation) {
  if (orientation == kUpright) return stored;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image upright{transposed ? stored.width : stored.height, transposed ? stored.height : stored.width,
                std::vector<uint8_t>(stored.pixels.size())};
  uint8_t* out = upright.pixels.data();
  for (int64_t y = 0; y < upright.height; ++y) {
    for (int64_t x = 0; x < upright.width; ++x) {
      int64_t row = transposed ? x : y;
      int64_t column = transposed ? y : x;
      if (from_bottom) row = stored.height - 1 - row;
      if (from_right) column = stored.width - 1 - column;
      out = std::copy_n(&stored.pixels[(row * stored.width + column) * Image::kChannels], Image::kChannels,
                        out);
    }
  }
  return upright;
}

StoredImage decode_stored(std::string_view bytes, const ImageOptions& options) {
  if (bytes.starts_with("\xFF\xD8")) return decode_jpeg(bytes, options);
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes);
  if (bytes.empty()) fail<InputError>("the file is empty");
  const std::string_view start = bytes.substr(0, 16);
  for (const auto& [mark, format] : {std::pair{"WEBP", "WebP"}, {"GIF8", "GIF"}, {"ftyp", "HEIC or AVIF"}}) {
    if (start.find(mark) != std::string_view::npos)
      fail<InputError>("this is {}; convert it to JPEG or PNG", format);
  }
  fail<InputError>("not a JPEG or PNG image");
}

}  // namespace

void check_image_size(int64_t height, int64_t width) {
  if (height * width > kMostPixels) {
    fail<InputError>("the image has {} x {} pixels; the limit is {} in all", width, height, kMostPixels);
  }
}

Image decode_image(std::string_view bytes, const std::string& name, const ImageOptions& options) {
  try {
    StoredImage stored = decode_stored(bytes, options);
    return turned(std::move(stored.image), orientation_in(stored.exif));
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", name, error.what());
  }
}

Image read_image(const std::filesystem::path& path, const ImageOptions& options) {
  return decode_image(InputFile(path).bytes(), path.string(), options);
}

}  // namespace ramet::io
