#include <ramet/core/random.h>
#include <ramet/data/images/transform.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ramet::data {

namespace {

/// `ratio` is width over height.
Transform central_part(ImageSize image, double ratio) {
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  const double part_height = std::min(height, width / ratio);
  const double part_width = std::min(width, height * ratio);
  return {{(height - part_height) / 2, part_height}, {(width - part_width) / 2, part_width}};
}

/// What is left when the image is resized to whole pixels and the sample is cut from its middle. Sizes and
/// by default offsets are rounded down, as in Transformers.
Transform cropped_part(ImageSize image, ImageSize sample, const Resize& resize) {
  const std::vector<int64_t>& size = resize.size;
  const int64_t shorter = std::min(image.height, image.width);
  const auto along = [&](int64_t source, int64_t stated, int64_t kept) {
    const int64_t resized = size.size() == 1 ? stated * source / shorter : stated;
    const int64_t offset =
        resize.rounds_offset ? std::lrint(static_cast<double>(resized - kept) / 2) : (resized - kept) / 2;
    const double step = static_cast<double>(source) / static_cast<double>(resized);
    return Extent{static_cast<double>(offset) * step, static_cast<double>(kept) * step};
  };
  return {along(image.height, size.front(), sample.height), along(image.width, size.back(), sample.width)};
}

Transform random_part(ImageSize image, const RandomResizedCrop& crop, Generator& random) {
  constexpr int kAttempts = 10;
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  const auto placed = [&](double length, double room) {
    return Extent{static_cast<double>(random.below(static_cast<uint64_t>(room - length) + 1)), length};
  };
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area = height * width * std::lerp(crop.scale[0], crop.scale[1], random.uniform());
    const double ratio =
        std::exp(std::lerp(std::log(crop.ratio[0]), std::log(crop.ratio[1]), random.uniform()));
    const double part_height = std::round(std::sqrt(area / ratio));
    const double part_width = std::round(std::sqrt(area * ratio));
    if (part_height >= 1 && part_height <= height && part_width >= 1 && part_width <= width) {
      return {placed(part_height, height), placed(part_width, width)};
    }
  }
  return central_part(image, std::min(std::max(width / height, crop.ratio[0]), crop.ratio[1]));
}

/// How far the filter reaches, in source pixels. A wider one for a smaller sample prevents aliasing.
double filter_radius(Resize::Filter filter, Extent part, int64_t size) {
  return (filter == Resize::Filter::Bicubic ? 2 : 1) * std::max(part.length / static_cast<double>(size), 1.0);
}

/// At a `distance` from 0 to 1 of the radius. The cubic is Keys's, with a = -1/2.
double filter_weight(Resize::Filter filter, double distance) {
  if (filter == Resize::Filter::Bilinear) return 1 - distance;
  const double x = 2 * distance;
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
}

Range reach(Resize::Filter filter, Extent part, int64_t source_size, int64_t size) {
  const double radius = filter_radius(filter, part, size);
  const auto first = std::max<int64_t>(0, static_cast<int64_t>(std::floor(part.start - radius)));
  const auto end = std::min(source_size, static_cast<int64_t>(std::ceil(part.start + part.length + radius)));
  return {first, end - first};
}

/// The source pixels along one axis that make up one pixel of the sample. Padding has none.
template <class Real>
struct Taps {
  int64_t first = 0;
  std::span<const Real> weights = {};
};

/// The taps for each pixel along one axis of the sample, with the move and the mirroring worked in.
template <class Real>
class AxisFilter {
 public:
  AxisFilter(Resize::Filter filter, Extent part, int64_t source_size, int64_t size, int64_t shift,
             bool mirror)
      : taps_(size) {
    const double step = part.length / static_cast<double>(size);
    const double radius = filter_radius(filter, part, size);
    const auto most_taps = static_cast<int64_t>(2 * radius) + 2;
    weights_.resize(size * most_taps);
    for (int64_t i = std::max<int64_t>(0, -shift); i < std::min(size, size - shift); ++i) {
      const double centre = part.start + (static_cast<double>(i) + 0.5) * step - 0.5;
      const int64_t first = std::max<int64_t>(0, static_cast<int64_t>(std::floor(centre - radius)) + 1);
      const int64_t end = std::min(source_size, static_cast<int64_t>(std::ceil(centre + radius)));
      const std::span<Real> weights(&weights_[i * most_taps], end - first);
      Real total = 0;
      for (int64_t at = first; at < end; ++at) {
        total += weights[at - first] =
            filter_weight(filter, std::abs(static_cast<double>(at) - centre) / radius);
      }
      for (Real& weight : weights) weight /= total;
      taps_[mirror ? size - 1 - (i + shift) : i + shift] = {first, weights};
      first_ = std::min(first_, first);
      end_ = std::max(end_, end);
    }
  }

  const std::vector<Taps<Real>>& taps() const { return taps_; }
  /// The source pixels that any tap reads.
  Range used() const { return end_ == 0 ? Range() : Range{first_, end_ - first_}; }

 private:
  std::vector<Real> weights_;
  std::vector<Taps<Real>> taps_;
  int64_t first_ = INT64_MAX;
  int64_t end_ = 0;
};

/// Writes one pixel, the weighted sum of those from `in` on. It may read one value past them.
template <class Real>
Real* blend_pixels(const Real* in, std::span<const Real> weights, int64_t channels, Real* out) {
  if (channels == io::Image::kChannels) {
    // With a fourth lane that is dropped, a colour is one vector.
    using Lanes [[gnu::vector_size(4 * sizeof(Real))]] = Real;
    Lanes sums = {};
    for (const Real weight : weights) {
      Lanes pixel;
      std::memcpy(&pixel, in, sizeof(pixel));
      sums += weight * pixel;
      in += io::Image::kChannels;
    }
    std::memcpy(out, &sums, io::Image::kChannels * sizeof(Real));
    return out + io::Image::kChannels;
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    Real sum = 0;
    for (size_t x = 0; x < weights.size(); ++x) sum += weights[x] * in[x * channels + channel];
    *out++ = sum;
  }
  return out;
}

}  // namespace

Transform choose_transform(ImageSize image, ImageSize sample, const Augment& augment,
                           const BatchRequest& request, int64_t index, const Resize& resize) {
  Transform transform =
      resize.size.empty()
          ? central_part(image, static_cast<double>(sample.width) / static_cast<double>(sample.height))
          : cropped_part(image, sample, resize);
  transform.filter = resize.filter;
  if (!request.random_key) return transform;
  Generator random(derive_key(*request.random_key, index));
  if (augment.random_resized_crop) transform = random_part(image, *augment.random_resized_crop, random);
  transform.filter = resize.filter;
  for (int64_t* shift : {&transform.down, &transform.right}) {
    *shift = static_cast<int64_t>(random.below(2 * augment.crop_padding + 1)) - augment.crop_padding;
  }
  transform.mirror_columns = augment.horizontal_flip && random.below(2) == 1;
  transform.mirror_rows = augment.vertical_flip && random.below(2) == 1;
  return transform;
}

io::ImageRegion source_region(const Transform& transform, ImageSize image, ImageSize sample) {
  const Range rows = reach(transform.filter, transform.rows, image.height, sample.height);
  const Range columns = reach(transform.filter, transform.columns, image.width, sample.width);
  return {rows.first, columns.first, rows.count, columns.count};
}

// Rows are blended first: that pass has the most to do, and it vectorises.
template <class In, class Real>
void apply_transform(const Transform& transform, ImageView<const In> image, ImageView<Real> sample,
                     std::span<const double> padding) {
  const AxisFilter<Real> rows(transform.filter, transform.rows, image.size.height, sample.size.height,
                              transform.down, transform.mirror_rows);
  const AxisFilter<Real> columns(transform.filter, transform.columns, image.size.width, sample.size.width,
                                 transform.right, transform.mirror_columns);
  const int64_t channels = image.channels;
  const Range used = columns.used();
  const int64_t left = used.count == 0 ? 0 : used.first - image.held.left;
  std::vector<Real> line(used.count * channels + 1);
  Real* out = sample.pixels;
  for (const Taps<Real>& row : rows.taps()) {
    std::ranges::fill(line, 0);
    for (int64_t y = row.first - image.held.top; const Real weight : row.weights) {
      const In* __restrict in = image.pixels + (y++ * image.held.width + left) * channels;
      Real* __restrict sums = line.data();
      for (int64_t i = 0; i < used.count * channels; ++i) sums[i] += weight * in[i];
    }
    for (const Taps<Real>& column : columns.taps()) {
      if (row.weights.empty() || column.weights.empty()) {
        out = std::ranges::copy(padding, out).out;
        continue;
      }
      out = blend_pixels(&line[(column.first - used.first) * channels], column.weights, channels, out);
    }
  }
  // A cubic overshoots at edges.
  if (std::is_same_v<In, uint8_t> && transform.filter == Resize::Filter::Bicubic)
    std::transform(sample.pixels, out, sample.pixels,
                   [](Real value) { return std::clamp<Real>(value, 0, UINT8_MAX); });
}

template void apply_transform(const Transform&, ImageView<const uint8_t>, ImageView<float>,
                              std::span<const double>);
template void apply_transform(const Transform&, ImageView<const uint8_t>, ImageView<double>,
                              std::span<const double>);
template void apply_transform(const Transform&, ImageView<const float>, ImageView<float>,
                              std::span<const double>);
template void apply_transform(const Transform&, ImageView<const double>, ImageView<double>,
                              std::span<const double>);

}  // namespace ramet::data
