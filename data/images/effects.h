#pragma once

// The changes that are made to a sample once it has its size: rotation, colour jitter and erasing.

#include <ramet/data/images/transform.h>

namespace ramet::data {

struct ColorChange {
  enum class Kind : uint8_t { Brightness, Contrast, Saturation, Hue };

  Kind kind;
  double amount;
};

struct Effects {
  /// Anticlockwise, about the sample's centre.
  double degrees = 0;
  std::vector<ColorChange> colors = {};
  std::optional<io::ImageRegion> erased = {};
};

/// None unless the request for the sample `index` is one for training. Each change has random numbers of its
/// own, so switching one on leaves the others as they were.
Effects choose_effects(ImageSize sample, const Augment& augment, const BatchRequest& request, int64_t index);

/// What a sample's values stand for, with an entry for each channel.
struct Levels {
  std::vector<double> black;
  std::vector<double> white;
  /// What normalisation turns into 0, and erasing fills in.
  std::vector<double> mean;
};

/// `Real` is float or double.
template <class Real>
void apply_effects(const Effects& effects, ImageView<Real> sample, const Levels& levels);

/// Tells where the pixels of a rotated sample come from.
class Rotation {
 public:
  struct Point {
    double y;
    double x;
  };

  Rotation(double degrees, ImageSize sample);

  Point source(int64_t y, int64_t x) const {
    const double down = static_cast<double>(y) - centre_.y;
    const double right = static_cast<double>(x) - centre_.x;
    return {centre_.y + sine_ * right + cosine_ * down, centre_.x + cosine_ * right - sine_ * down};
  }

 private:
  Point centre_;
  double sine_;
  double cosine_;
};

}  // namespace ramet::data
