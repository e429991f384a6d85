#pragma once

#include <ramet/io/image.h>

#include <functional>

namespace ramet::io {

/// A rectangle of pixels.
struct ImageRegion {
  int64_t top = 0;
  int64_t left = 0;
  int64_t height = 0;
  int64_t width = 0;
};

/// Some pixels of a larger image, and where they lie in it.
struct ImagePart {
  Image image = {};
  int64_t top = 0;
  int64_t left = 0;
};

/// Given an image's height and width, says which of its pixels are wanted: at least one, and none outside.
using ChooseRegion = std::function<ImageRegion(int64_t height, int64_t width)>;

/// A part of what `decode_image` gives, which covers the chosen region and has exactly the same pixels there.
/// Most of the work on the rest of a JPEG is saved, so damage outside the region may go unnoticed.
ImagePart decode_image_part(std::string_view bytes, const std::string& name, const ImageOptions& options,
                            const ChooseRegion& choose);

enum class ImageFormat : uint8_t { Jpeg, Png, Webp, Tiff };

struct ImageSummary {
  ImageFormat format;
  /// Of the upright image.
  int64_t height;
  int64_t width;
  /// At the smallest size that its decoder offers.
  Image thumbnail;
  /// As EXIF numbers them, from 1 to 8.
  int orientation;
};

/// Decodes all of the image, in the quickest way that still finds any damage.
ImageSummary summarize_image(std::string_view bytes, const std::string& name);

/// Ends a message about an image in another format.
inline constexpr std::string_view kHowToConvert =
    "convert it to JPEG or PNG, as ImageMagick's `magick mogrify -format png FILE` does, and move the "
    "original away";

}  // namespace ramet::io
