#include <ramet/core/check.h>
#include <ramet/core/random.h>
#include <ramet/data/images/effects.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ramet::data {

namespace {

using Kind = ColorChange::Kind;

constexpr int64_t kColors = io::Image::kChannels;

double draw(const std::array<double, 2>& range, Generator& random) {
  return std::lerp(range[0], range[1], random.uniform());
}

std::vector<ColorChange> choose_colors(const ColorJitter& jitter, Generator random) {
  std::vector<ColorChange> changes{{Kind::Brightness, draw(jitter.brightness, random)},
                                   {Kind::Contrast, draw(jitter.contrast, random)},
                                   {Kind::Saturation, draw(jitter.saturation, random)},
                                   {Kind::Hue, draw(jitter.hue, random)}};
  for (size_t left = changes.size(); left > 1; --left)
    std::swap(changes[left - 1], changes[random.below(left)]);
  std::erase_if(changes,
                [](ColorChange change) { return change.amount == (change.kind == Kind::Hue ? 0 : 1); });
  return changes;
}

std::optional<io::ImageRegion> choose_erased(ImageSize sample, const RandomErasing& erasing,
                                             Generator random) {
  constexpr int kAttempts = 10;
  if (random.uniform() >= erasing.p) return std::nullopt;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area = static_cast<double>(sample.height * sample.width) * draw(erasing.scale, random);
    const double ratio = std::exp(draw({std::log(erasing.ratio[0]), std::log(erasing.ratio[1])}, random));
    const double height = std::round(std::sqrt(area * ratio));
    const double width = std::round(std::sqrt(area / ratio));
    if (height >= static_cast<double>(sample.height) || width >= static_cast<double>(sample.width)) continue;
    io::ImageRegion region{.height = static_cast<int64_t>(height), .width = static_cast<int64_t>(width)};
    region.top = static_cast<int64_t>(random.below(sample.height - region.height + 1));
    region.left = static_cast<int64_t>(random.below(sample.width - region.width + 1));
    return region;
  }
  return std::nullopt;
}

/// Bilinearly, from a copy with a black frame, which spares each pixel four tests.
template <class Real>
void rotate(double degrees, ImageView<Real> sample, std::span<const double> black) {
  const auto [height, width] = sample.size;
  const int64_t channels = sample.channels;
  const int64_t stride = (width + 2) * channels;
  std::vector<Real> framed((height + 2) * stride);
  for (auto out = framed.begin(); out != framed.end();) out = std::ranges::copy(black, out).out;
  for (int64_t y = 0; y < height; ++y)
    std::copy_n(sample.pixels + y * width * channels, width * channels, &framed[(y + 1) * stride + channels]);

  const Rotation rotation(degrees, sample.size);
  Real* out = sample.pixels;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const Rotation::Point source = rotation.source(y, x);
      const double row = source.y + 1;
      const double column = source.x + 1;
      if (row < 0 || column < 0 || row >= static_cast<double>(height + 1) ||
          column >= static_cast<double>(width + 1)) {
        out = std::ranges::copy(black, out).out;
        continue;
      }
      const auto top = static_cast<int64_t>(row);
      const auto left = static_cast<int64_t>(column);
      const auto down = static_cast<Real>(row - static_cast<double>(top));
      const auto right = static_cast<Real>(column - static_cast<double>(left));
      const Real* in = &framed[top * stride + left * channels];
      for (const Real* end = in + channels; in != end; ++in) {
        const Real upper = in[0] + right * (in[channels] - in[0]);
        const Real lower = in[stride] + right * (in[stride + channels] - in[stride]);
        *out++ = upper + down * (lower - upper);
      }
    }
  }
}

/// With torchvision's weights.
template <class Real>
Real grey_of(const Real* pixel, int64_t channels) {
  return channels == 1 ? *pixel : Real(0.2989) * pixel[0] + Real(0.587) * pixel[1] + Real(0.114) * pixel[2];
}

template <class Real>
Real away_from(Real anchor, Real value, Real factor) {
  return std::clamp<Real>(anchor + factor * (value - anchor), 0, 1);
}

/// Turns a colour by `sixths` of the circle of hues, from 0 to 6. Its brightest and darkest values stay.
template <class Real>
void turn_hue(Real* pixel, Real sixths) {
  const Real red = pixel[0];
  const Real green = pixel[1];
  const Real blue = pixel[2];
  const Real most = std::max({red, green, blue});
  const Real range = most - std::min({red, green, blue});
  if (range == 0) return;
  const Real hue = sixths + (most == red     ? (green - blue) / range
                             : most == green ? 2 + (blue - red) / range
                                             : 4 + (red - green) / range);
  for (const Real offset : {Real(5), Real(3), Real(1)}) {
    Real place = offset + hue;
    place -= place >= 12 ? 12 : place >= 6 ? 6 : 0;
    *pixel++ = most - range * std::clamp<Real>(std::min(place, 4 - place), 0, 1);
  }
}

/// On values from 0 to 1.
template <class Real>
void change_colors(ColorChange change, std::span<Real> values, int64_t channels) {
  const auto amount = static_cast<Real>(change.amount);
  if (change.kind == Kind::Brightness || change.kind == Kind::Contrast) {
    double sum = 0;
    for (size_t i = 0; change.kind == Kind::Contrast && i < values.size(); i += channels)
      sum += grey_of(&values[i], channels);
    const auto anchor =
        static_cast<Real>(sum * static_cast<double>(channels) / static_cast<double>(values.size()));
    for (Real& value : values) value = away_from(anchor, value, amount);
    return;
  }
  for (size_t i = 0; channels == kColors && i < values.size(); i += kColors) {
    if (change.kind == Kind::Hue) {
      turn_hue(&values[i], 6 * (amount < 0 ? amount + 1 : amount));
      continue;
    }
    const Real grey = grey_of(&values[i], kColors);
    for (Real& value : values.subspan(i, kColors)) value = away_from(grey, value, amount);
  }
}

template <class Real>
void jitter(std::span<const ColorChange> changes, ImageView<Real> sample, const Levels& levels) {
  constexpr Real kRounding = 1e-3;
  const int64_t channels = sample.channels;
  const std::span<Real> values(sample.pixels, sample.size.height * sample.size.width * channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto black = static_cast<Real>(levels.black[channel]);
    const auto factor = static_cast<Real>(1 / (levels.white[channel] - levels.black[channel]));
    for (size_t i = channel; i < values.size(); i += channels) values[i] = (values[i] - black) * factor;
  }
  const auto is_outside = [](Real value) { return value < -kRounding || value > 1 + kRounding; };
  if (const auto outside = std::ranges::find_if(values, is_outside); outside != values.end())
    fail<InputError>("color_jitter takes bytes, or values from 0 to 1, and an image has {:.4g}", *outside);
  for (const ColorChange change : changes) change_colors(change, values, channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto black = static_cast<Real>(levels.black[channel]);
    const auto span = static_cast<Real>(levels.white[channel] - levels.black[channel]);
    for (size_t i = channel; i < values.size(); i += channels) values[i] = black + span * values[i];
  }
}

}  // namespace

Rotation::Rotation(double degrees, ImageSize sample)
    : centre_{static_cast<double>(sample.height - 1) / 2, static_cast<double>(sample.width - 1) / 2},
      sine_(std::sin(degrees * std::numbers::pi / 180)),
      cosine_(std::cos(degrees * std::numbers::pi / 180)) {}

Effects choose_effects(ImageSize sample, const Augment& augment, const BatchRequest& request, int64_t index) {
  Effects effects;
  if (!request.random_key) return effects;
  const auto random_for = [&](std::string_view change) {
    return Generator(derive_key(derive_key(*request.random_key, index), change));
  };
  if (augment.rotation) {
    Generator random = random_for("rotation");
    effects.degrees = draw(*augment.rotation, random);
  }
  if (augment.color_jitter) effects.colors = choose_colors(*augment.color_jitter, random_for("color_jitter"));
  if (augment.random_erasing)
    effects.erased = choose_erased(sample, *augment.random_erasing, random_for("random_erasing"));
  return effects;
}

template <class Real>
void apply_effects(const Effects& effects, ImageView<Real> sample, const Levels& levels) {
  if (effects.degrees != 0) rotate(effects.degrees, sample, levels.black);
  if (!effects.colors.empty()) jitter<Real>(effects.colors, sample, levels);
  if (!effects.erased) return;
  const auto [top, left, height, width] = *effects.erased;
  for (int64_t y = top; y < top + height; ++y) {
    Real* out = sample.pixels + (y * sample.size.width + left) * sample.channels;
    for (int64_t x = 0; x < width; ++x) out = std::ranges::copy(levels.mean, out).out;
  }
}

template void apply_effects(const Effects&, ImageView<float>, const Levels&);
template void apply_effects(const Effects&, ImageView<double>, const Levels&);

}  // namespace ramet::data
