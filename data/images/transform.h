#pragma once

#include <ramet/data/image_folder.h>
#include <ramet/io/images/image_part.h>

namespace ramet::data {

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;
};

/// Rows from the top, with the channels of a pixel side by side.
template <class T>
struct ImageView {
  T* pixels;
  ImageSize size;
  int64_t channels;
  /// The part of the image that `pixels` has.
  io::ImageRegion held = {0, 0, size.height, size.width};
};

/// A stretch of an image's rows or columns. It may start and end inside a pixel.
struct Extent {
  double start = 0;
  double length = 0;
};

/// How one sample is made from its image: a part is resized to the sample's size, moved and mirrored.
struct Transform {
  Extent rows = {};
  Extent columns = {};
  int64_t down = 0;
  int64_t right = 0;
  bool mirror_columns = false;
  bool mirror_rows = false;
  Resize::Filter filter = Resize::Filter::Bilinear;
};

/// Takes the central part that `resize` asks for, and applies `augment` if the request for the sample `index`
/// is one for training.
Transform choose_transform(ImageSize image, ImageSize sample, const Augment& augment,
                           const BatchRequest& request, int64_t index, const Resize& resize = {});

/// Covers the pixels of the image that `apply_transform` reads.
io::ImageRegion source_region(const Transform& transform, ImageSize image, ImageSize sample);

/// Resizes with antialiasing, as Pillow does. `padding` has a value for each channel. `In` is uint8_t, whose
/// range the results keep to, or `Real`, which is float or double.
template <class In, class Real>
void apply_transform(const Transform& transform, ImageView<const In> image, ImageView<Real> sample,
                     std::span<const double> padding);

}  // namespace ramet::data
