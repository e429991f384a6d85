#include <ramet/core/ops/factories.h>
#include <ramet/core/random.h>
#include <ramet/data/images/mixing.h>
#include <ramet/data/images/transform.h>
#include <ramet/data/subset.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

namespace ramet::data {

namespace {

/// The logarithm of a draw from the gamma distribution, by Marsaglia and Tsang's method. The draw itself
/// underflows for a small `shape`.
double log_gamma_draw(double shape, Generator& random) {
  const auto log_uniform = [&] { return std::log1p(-random.uniform()); };
  const double boost = shape < 1 ? log_uniform() / shape : 0;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  while (true) {
    const double radius = std::sqrt(-2 * log_uniform());
    const double normal = radius * std::cos(2 * std::numbers::pi * random.uniform());
    const double v = std::pow(1 + normal / std::sqrt(9 * d), 3);
    if (v > 0 && log_uniform() < normal * normal / 2 + d - d * v + d * std::log(v))
      return std::log(d * v) + boost;
  }
}

double beta_draw(double alpha, Generator& random) {
  const double first = log_gamma_draw(alpha, random);
  return 1 / (1 + std::exp(log_gamma_draw(alpha, random) - first));
}

/// What a step does to all its samples.
struct Blend {
  /// That of the partner.
  double share = 0;
  /// Where cutmix shows the partner.
  std::optional<io::ImageRegion> box = {};
};

Blend choose_box(ImageSize sample, double share, Generator& random) {
  const auto along = [&](int64_t size) {
    const auto centre = static_cast<int64_t>(random.below(size));
    const auto half = static_cast<int64_t>(std::sqrt(share) / 2 * static_cast<double>(size));
    const int64_t first = std::max<int64_t>(centre - half, 0);
    return Range{first, std::min(centre + half, size) - first};
  };
  const Range rows = along(sample.height);
  const Range columns = along(sample.width);
  return {static_cast<double>(rows.count * columns.count) / static_cast<double>(sample.height * sample.width),
          io::ImageRegion{rows.first, columns.first, rows.count, columns.count}};
}

Blend choose_blend(ImageSize sample, const Augment& augment, uint64_t key) {
  Generator random(derive_key(key, "mixing"));
  const bool cuts = augment.cutmix && (!augment.mixup || random.below(2) == 1);
  const Mixing mixing = cuts ? *augment.cutmix : augment.mixup.value_or(Mixing());
  if (random.uniform() >= mixing.p) return {};
  const double share = beta_draw(mixing.alpha, random);
  return cuts ? choose_box(sample, share, random) : Blend{share};
}

size_t sample_bytes(const Tensor& batch) {
  return batch.sizes().slice(1).product() * element_size(batch.dtype());
}

/// Byte by byte, so a sample keeps its layout.
Tensor take(const Tensor& batch, std::span<const int64_t> rows,
            MemoryFormat format = MemoryFormat::Contiguous) {
  Dims sizes = batch.sizes();
  sizes[0] = std::ssize(rows);
  Tensor taken = empty(sizes, {batch.dtype(), kCPU}, format);
  const size_t size = sample_bytes(batch);
  for (size_t i = 0; i < rows.size(); ++i) {
    std::memcpy(static_cast<char*>(taken.data_ptr()) + i * size,
                static_cast<const char*>(batch.data_ptr()) + rows[i] * size, size);
  }
  return taken;
}

/// Both hold images or masks, with the values of a pixel side by side.
void paste(const Tensor& from, std::span<const int64_t> rows, ImageSize sample, const io::ImageRegion& box,
           const Tensor& onto) {
  const size_t size = sample_bytes(from);
  const size_t pixel = size / (sample.height * sample.width);
  for (size_t i = 0; i < rows.size(); ++i) {
    for (int64_t y = box.top; y < box.top + box.height; ++y) {
      const size_t offset = (y * sample.width + box.left) * pixel;
      std::memcpy(static_cast<char*>(onto.data_ptr()) + i * size + offset,
                  static_cast<const char*>(from.data_ptr()) + rows[i] * size + offset, box.width * pixel);
    }
  }
}

template <class Real>
void fade(const Tensor& from, std::span<const int64_t> rows, Real share, const Tensor& onto) {
  const int64_t size = from.sizes().slice(1).product();
  for (Real* out = onto.data_ptr<Real>(); const int64_t row : rows) {
    const Real* in = from.data_ptr<Real>() + row * size;
    for (int64_t i = 0; i < size; ++i) out[i] += share * (in[i] - out[i]);
    out += size;
  }
}

}  // namespace

const Augment* mixing_of(const DatasetPtr& dataset) {
  const auto* images = dynamic_cast<const Augmenting*>(origin_of(dataset).get());
  return images != nullptr && (images->augment().mixup || images->augment().cutmix) ? &images->augment()
                                                                                    : nullptr;
}

Batch mixed_batch(const Dataset& dataset, const Augment& augment, const Sampler& sampler, int64_t step,
                  std::span<const Range> parts) {
  const std::vector<int64_t> all = sampler.indices(step);
  std::vector<int64_t> indices;
  std::vector<int64_t> rows(all.size(), -1);
  const auto row_of = [&](int64_t place) {
    if (rows[place] < 0) {
      rows[place] = std::ssize(indices);
      indices.push_back(all[place]);
    }
    return rows[place];
  };
  std::vector<int64_t> own;
  std::vector<int64_t> partners;
  for (const Range part : parts) {
    for (int64_t place = part.first; place < part.first + part.count; ++place) {
      own.push_back(row_of(place));
      partners.push_back(row_of((place == 0 ? std::ssize(all) : place) - 1));
    }
  }

  const uint64_t key = sampler.random_key(step);
  const Batch loaded = dataset.get_batch({indices, key});
  const Tensor images = loaded.inputs().contiguous(MemoryFormat::ChannelsLast);
  const Tensor truths = loaded.targets().contiguous();
  const ImageSize sample{images.size(2), images.size(3)};
  auto [share, box] = choose_blend(sample, augment, key);
  const Tensor inputs = take(images, own, MemoryFormat::ChannelsLast);
  Tensor targets = take(truths, own);
  Tensor mixed_targets = take(truths, partners);
  if (box) {
    paste(images, partners, sample, *box, inputs);
  } else if (images.dtype() == kFloat32) {
    fade(images, partners, static_cast<float>(share), inputs);
  } else {
    fade(images, partners, share, inputs);
  }
  // A mask says exactly which pixels are whose.
  if (box && truths.dim() == 3) {
    paste(truths, partners, sample, *box, targets);
    share = 0;
  }
  // Metrics go by "targets", which is therefore the larger part.
  if (share > 0.5) std::swap(targets, mixed_targets);
  const Tensor shares = tensor(std::vector(own.size(), std::min(share, 1 - share)), {images.dtype(), kCPU});
  return Batch(NamedTensors{
      {"inputs", inputs}, {"targets", targets}, {kMixedTargets, mixed_targets}, {kMixedShare, shares}});
}

}  // namespace ramet::data
