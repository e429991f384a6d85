#include <png.h>
#include <ramet/core/check.h>
#include <ramet/io/images/image_formats.h>

namespace ramet::io {

namespace {

using namespace std::string_view_literals;

/// A whole text chunk with its checksum, since libpng's simplified interface writes none.
constexpr std::string_view kSignature = "\0\0\0\x0EtEXtSoftware\0Ramet\x66\xF6\x64\xFB"sv;
/// Where the header chunk of any PNG ends.
constexpr size_t kSignatureStart = 33;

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
  return file.insert(kSignatureStart, kSignature);
}

}  // namespace

bool is_own_mask(std::string_view bytes) {
  return bytes.size() > kSignatureStart && bytes.substr(kSignatureStart).starts_with(kSignature);
}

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
