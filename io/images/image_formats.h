#pragma once

// The decoders behind `decode_image`. Their errors do not name the file.

#include <ramet/io/images/image_part.h>

#include <csetjmp>

namespace ramet::io {

/// An image as its file holds it, before it is turned upright.
struct StoredImage {
  int64_t height = 0;
  int64_t width = 0;
  /// The TIFF structure of its EXIF data, if it has any.
  std::string exif = {};
};

/// Says which of the stored pixels are wanted. A decoder calls it once, and may deliver more.
using ChooseStoredRegion = std::function<ImageRegion(const StoredImage&)>;

ImagePart decode_jpeg(std::string_view bytes, const ImageOptions& options, const ChooseStoredRegion& choose);
ImagePart decode_png(std::string_view bytes, const ChooseStoredRegion& choose);

/// Refuses more pixels than the limit.
void check_image_size(int64_t height, int64_t width);

/// libjpeg and libpng report errors by a jump to `landing`. Returns whether `calls` ended without one. The
/// jump runs no destructors, so `calls` must not own anything.
template <class Calls>
bool completes(std::jmp_buf& landing, const Calls& calls) {
  if (setjmp(landing) != 0) return false;
  calls();
  return true;
}

}  // namespace ramet::io
