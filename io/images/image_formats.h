#pragma once

// The decoders behind `decode_image` and `decode_mask`. Their errors do not name the file.

#include <ramet/io/images/image_part.h>
#include <ramet/io/images/mask.h>

#include <csetjmp>
#include <optional>
#include <span>

namespace ramet::io {

inline constexpr int kUpright = 1;
inline constexpr int64_t kRgba = 4;

/// An image as its file holds it, before it is turned upright.
struct StoredImage {
  int64_t height = 0;
  int64_t width = 0;
  /// As EXIF numbers them. One that is not from 1 to 8 counts as upright.
  int orientation = kUpright;
  /// All of it in the file's own size, if the decoder reduces that.
  std::optional<ImageRegion> unreduced = {};
};

struct StoredMask {
  Mask mask = {};
  int orientation = kUpright;
};

/// Says which of the stored pixels are wanted. A decoder calls it once, and may deliver more.
using ChooseStoredRegion = std::function<ImageRegion(const StoredImage&)>;

ImagePart decode_jpeg(std::string_view bytes, const ImageOptions& options, const ChooseStoredRegion& choose);
ImagePart decode_png(std::string_view bytes, const ImageOptions& options, const ChooseStoredRegion& choose);
ImagePart decode_tiff(std::string_view bytes, const ImageOptions& options, const ChooseStoredRegion& choose);
ImagePart decode_webp(std::string_view bytes, const ImageOptions& options, const ChooseStoredRegion& choose);

StoredMask decode_jpeg_mask(std::string_view bytes);
StoredMask decode_png_mask(std::string_view bytes);
StoredMask decode_tiff_mask(std::string_view bytes);
StoredMask decode_webp_mask(std::string_view bytes);

/// Refuses more pixels than the limit.
void check_image_size(int64_t height, int64_t width);
/// `exif` is a TIFF structure. Viewers show a photo with damaged EXIF data as it is stored, and so does this.
int orientation_in(std::string_view exif);
/// Turns RGBA, whose colours are not multiplied by their alpha, into RGB.
void put_on_white(std::vector<uint8_t>& pixels);
/// Of RGB or RGBA.
std::vector<MaskValue> mask_colors(std::span<const uint8_t> pixels, int64_t channels);

/// libjpeg and libpng report errors by a jump to `landing`. Returns whether `calls` ended without one. The
/// jump runs no destructors, so `calls` must not own anything.
template <class Calls>
bool completes(std::jmp_buf& landing, const Calls& calls) {
  if (setjmp(landing) != 0) return false;
  calls();
  return true;
}

}  // namespace ramet::io
