#pragma once

// The decoders behind `decode_image`. Their errors do not name the file.

#include <ramet/io/image.h>

#include <csetjmp>

namespace ramet::io {

struct StoredImage {
  Image image = {};
  /// The TIFF structure of its EXIF data, if it has any.
  std::string exif = {};
};

StoredImage decode_jpeg(std::string_view bytes, const ImageOptions& options);
StoredImage decode_png(std::string_view bytes);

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
