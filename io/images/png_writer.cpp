#include <png.h>
#include <ramet/core/check.h>
#include <ramet/io/images/image_formats.h>

namespace ramet::io {

namespace {

std::vector<uint8_t> channels_of(const std::vector<MaskValue>& values, bool with_alpha) {
  std::vector<uint8_t> bytes;
  bytes.reserve(values.size() * kRgba);
  for (const MaskValue value : values) {
    for (const int shift : {16, 8, 0}) bytes.push_back(value < kMaskColor ? value : value >> shift);
    if (with_alpha) bytes.push_back(value == kMaskTransparent ? 0 : UINT8_MAX);
  }
  return bytes;
}

std::string write(png_image image, const void* pixels, const void* palette = nullptr) {
  std::string file(PNG_IMAGE_PNG_SIZE_MAX(image), '\0');
  png_alloc_size_t size = file.size();
  RAMET_CHECK(png_image_write_to_memory(&image, file.data(), &size, 0, pixels, 0, palette) != 0,
              "cannot encode a PNG: {}", image.message);
  file.resize(size);
  return file;
}

}  // namespace

std::string encode_mask(const Mask& mask, MaskValue largest) {
  const std::vector<MaskValue>& values = mask.values;
  const bool has_alpha = largest == kMaskTransparent;
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = mask.width;
  image.height = mask.height;
  image.format = has_alpha ? PNG_FORMAT_RGBA : PNG_FORMAT_RGB;
  if (!mask.palette.empty()) {
    image.format |= PNG_FORMAT_FLAG_COLORMAP;
    image.colormap_entries = mask.palette.size();
    return write(image, std::vector<uint8_t>(values.begin(), values.end()).data(),
                 channels_of(mask.palette, has_alpha).data());
  }
  if (largest >= kMaskColor) return write(image, channels_of(values, has_alpha).data());
  image.format = largest > UINT8_MAX ? PNG_FORMAT_LINEAR_Y : PNG_FORMAT_GRAY;
  return largest > UINT8_MAX ? write(image, std::vector<uint16_t>(values.begin(), values.end()).data())
                             : write(image, std::vector<uint8_t>(values.begin(), values.end()).data());
}

}  // namespace ramet::io
