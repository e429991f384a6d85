#pragma once

#include <ramet/data/arrays.h>

#include <array>

namespace ramet::data {

/// As torchvision's `RandomResizedCrop`: each pair is the range that a crop's figure is drawn from.
struct RandomResizedCrop {
  std::array<double, 2> scale = {0.08, 1};        ///< Its share of the image's area.
  std::array<double, 2> ratio = {0.75, 4.0 / 3};  ///< Its width over its height.
};

/// Random changes to training images, in this order. None changes the size of a sample.
struct Augment {
  std::optional<RandomResizedCrop> random_resized_crop = {};
  /// Pads each side with this many black pixels, and crops at a random place.
  int64_t crop_padding = 0;
  bool horizontal_flip = false;  ///< Of every second image, by chance.
  bool vertical_flip = false;
};

/// `images` with `augment` applied to each request that has a `random_key`. Their inputs are [C, H, W], and
/// `normalize` is what they have been through, which tells what black is.
DatasetPtr augmented(DatasetPtr images, const Augment& augment, const Normalize& normalize = {});

}  // namespace ramet::data
