#pragma once

#include <ramet/data/arrays.h>

#include <array>

namespace ramet::data {

/// As torchvision's `RandomResizedCrop`: each pair is the range that a crop's figure is drawn from.
struct RandomResizedCrop {
  std::array<double, 2> scale = {0.08, 1};        ///< Its share of the image's area.
  std::array<double, 2> ratio = {0.75, 4.0 / 3};  ///< Its width over its height.
};

/// As torchvision's `ColorJitter`: each pair is the range of an amount, and their order is random.
struct ColorJitter {
  std::array<double, 2> brightness = {1, 1};
  std::array<double, 2> contrast = {1, 1};
  std::array<double, 2> saturation = {1, 1};
  std::array<double, 2> hue = {0, 0};  ///< In whole turns, from -0.5 to 0.5.
};

/// As torchvision's `RandomErasing`: with the chance `p`, a rectangle gets what normalisation turns into 0.
struct RandomErasing {
  double p = 0.5;
  std::array<double, 2> scale = {0.02, 0.33};  ///< Its share of the sample's area.
  std::array<double, 2> ratio = {0.3, 3.3};    ///< Its height over its width.
};

/// As torchvision's `MixUp` and `CutMix`: with the chance `p`, a step mixes each sample with the one before
/// it, in shares drawn from Beta(alpha, alpha).
struct Mixing {
  double alpha = 1;
  double p = 1;
};

/// Random changes to training images, in this order. None changes the size of a sample.
struct Augment {
  std::optional<RandomResizedCrop> random_resized_crop = {};
  /// Pads each side with this many black pixels, and crops at a random place.
  int64_t crop_padding = 0;
  bool horizontal_flip = false;  ///< Of every second image, by chance.
  bool vertical_flip = false;
  /// The range of an angle in degrees, anticlockwise. The corners become black.
  std::optional<std::array<double, 2>> rotation = {};
  std::optional<ColorJitter> color_jitter = {};
  std::optional<RandomErasing> random_erasing = {};
  /// A `Loader` of the dataset, or of a `subset` of it, applies one of these two to each step. "targets" is
  /// then that of a sample's larger part. Its batches also have the other part's "mixed_targets", and that
  /// part's "mixed_share" of the loss, which is the same for all samples of a step.
  std::optional<Mixing> mixup = {};
  std::optional<Mixing> cutmix = {};
};

/// `images` with `augment` applied to each request that has a `random_key`. Their inputs are [C, H, W], and
/// `normalize` is what they have been through, which tells what black is.
DatasetPtr augmented(DatasetPtr images, const Augment& augment, const Normalize& normalize = {});

}  // namespace ramet::data
