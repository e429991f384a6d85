#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/byte_inputs.h>
#include <ramet/data/checks.h>
#include <ramet/data/images/mixing.h>
#include <ramet/data/images/targets.h>
#include <ramet/data/workers.h>
#include <ramet/io/checksum.h>

#include <algorithm>
#include <cmath>

namespace ramet::data {

namespace {

constexpr double kWhite = 255;

/// Keeps one value for each pixel: its brightness by ITU-R 601.
void make_grey(io::Image& image) {
  std::vector<uint8_t>& pixels = image.pixels;
  for (int64_t i = 0; i < image.height * image.width; ++i) {
    pixels[i] = (299 * pixels[3 * i] + 587 * pixels[3 * i + 1] + 114 * pixels[3 * i + 2] + 500) / 1000;
  }
}

/// Halves go up. Resizing keeps a value within 0..255, but for a rounding error.
template <class Real>
uint8_t to_byte(Real value) {
  return static_cast<uint8_t>(value + Real(0.5));  // NOLINT(bugprone-incorrect-roundings): never negative
}

class ClassTargets final : public ImageTargets {
 public:
  explicit ClassTargets(std::vector<std::string> classes) : classes_(std::move(classes)) {}

  Dims shape(ImageSize /*sample*/) const override { return {}; }
  std::string fingerprint(int32_t label) const override { return std::to_string(label); }
  std::string key(int32_t label) const override { return classes_.empty() ? "" : classes_[label]; }
  void write(int32_t label, const Placement& /*placement*/, int64_t* out) const override { *out = label; }

 private:
  std::vector<std::string> classes_;
};

class ImageFiles final : public ListedImages, public Augmenting {
 public:
  ImageFiles(LabeledImages images, const ImageFolderOptions& options, bool exact)
      : listing_(std::move(images.listing)),
        targets_(std::move(images.targets)),
        options_(options),
        exact_(exact),
        channels_(options.grayscale ? 1 : io::Image::kChannels) {
    RAMET_CHECK(options.height > 0 && options.width > 0, "an image cannot have {} x {} pixels", options.width,
                options.height);
    const std::vector<int64_t>& resized = options.resize.size;
    RAMET_CHECK(resized.empty() || (resized.size() <= 2 && resized.front() >= options.height &&
                                    resized.back() >= options.width),
                "`resize` must be one or two sizes, and no smaller than a sample");
    checked_value_dtype(options.dtype);
    check_augment(options.augment);
    check_normalize(options.normalize, channels_, listing_.folder().string());
    scale_ = byte_scale(options.normalize, kWhite, options.dtype);
    for (int64_t i = 0; i < channels_; ++i) {
      const double mean = scale_.offsets[i % scale_.offsets.size()];
      levels_.black.push_back(0);
      levels_.white.push_back(kWhite);
      levels_.mean.push_back(options.round_pixels ? std::clamp(mean, 0.0, kWhite) : mean);
    }
    io::Checksum fingerprint;
    for (int64_t i = 0; i < listing_.size(); ++i)
      fingerprint.update(
          fmt::format("{} {}\n", listing_.checksum(i), targets_->fingerprint(listing_.label(i))));
    fingerprint_ = fingerprint.str();
  }

  const ImageListing& listing() const override { return listing_; }
  const Augment& augment() const override { return options_.augment; }
  int64_t size() const override { return listing_.size(); }
  std::string fingerprint() const override { return fingerprint_; }
  const std::vector<std::string>& classes() const override { return listing_.classes(); }
  std::string_view file(int64_t index) const override { return listing_.name(checked(index)); }

  DatasetInfo info() const override {
    return {.input_shape = {channels_, options_.height, options_.width},
            .input_dtype = options_.dtype,
            .target_shape = targets_->shape({options_.height, options_.width}),
            .target_dtype = targets_->are_real() ? options_.dtype : kInt64,
            .classes = targets_->classes(std::ssize(classes()))};
  }

  void check(const Limits& limits) const override {
    check_class_count(listing_.folder().string(), info().classes, limits);
    targets_->check(limits, options_.augment);
  }

  std::vector<uint64_t> sample_keys(std::span<const int64_t> indices) const override {
    std::vector<uint64_t> keys(indices.size());
    std::ranges::transform(indices, keys.begin(), [&](int64_t index) {
      const std::string_view content = listing_.pixel_checksum(checked(index));
      const std::string label = targets_->key(listing_.label(index));
      return sample_key(std::as_bytes(std::span(content)), std::as_bytes(std::span(label)));
    });
    return keys;
  }

  Batch get_batch(const BatchRequest& request) const override {
    return options_.dtype == kFloat32 ? values_batch<float>(request) : values_batch<double>(request);
  }

  std::optional<ByteBatch> get_byte_batch(const BatchRequest& request) const override {
    if (!options_.round_pixels) return std::nullopt;
    return ByteBatch{options_.dtype == kFloat32 ? bytes_batch<float>(request) : bytes_batch<double>(request),
                     scale_};
  }

 private:
  int64_t sample_size() const { return channels_ * options_.height * options_.width; }

  /// Has the workers call `load(index, place)` for each sample, which returns its `Placement`.
  template <class T, class Load>
  Batch make_batch(const BatchRequest& request, const Load& load) const {
    const int64_t count = std::ssize(request.indices);
    Tensor inputs = empty({count, channels_, options_.height, options_.width}, {dtype_of<T>(), kCPU},
                          MemoryFormat::ChannelsLast);
    Dims sizes = info().target_shape;
    const int64_t target_size = sizes.product();
    sizes.insert(0, count);
    const bool are_real = targets_->are_real();
    Tensor targets = empty(sizes, {are_real ? kFloat64 : kInt64, kCPU});
    for (const int64_t index : request.indices) checked(index);
    workers_.for_each(count, [&](int64_t i) {
      const int64_t index = request.indices[i];
      const Placement placement = load(index, inputs.data_ptr<T>() + i * sample_size());
      if (are_real) {
        targets.data_ptr<double>()[i] = targets_->value(listing_.label(index));
      } else {
        targets_->write(listing_.label(index), placement, targets.data_ptr<int64_t>() + i * target_size);
      }
    });
    return {inputs, are_real ? targets.to(options_.dtype) : targets};
  }

  template <class Real>
  Batch values_batch(const BatchRequest& request) const {
    // The coefficients are repeated for a whole row, so the loop vectorises.
    const int64_t row_size = options_.width * channels_;
    std::vector<Real> offsets(row_size);
    std::vector<Real> factors(row_size);
    for (int64_t i = 0; i < row_size; ++i) {
      offsets[i] = scale_.offsets[i % scale_.offsets.size()];
      factors[i] = scale_.factors[i % scale_.factors.size()];
    }
    return make_batch<Real>(request, [&](int64_t index, Real* out) {
      const Placement placement = resize(request, index, out);
      Real* const end = out + sample_size();
      if (options_.round_pixels) std::transform(out, end, out, [](Real value) { return to_byte(value); });
      for (; out != end; out += row_size) {
        for (int64_t i = 0; i < row_size; ++i) out[i] = (out[i] - offsets[i]) * factors[i];
      }
      return placement;
    });
  }

  template <class Real>
  Batch bytes_batch(const BatchRequest& request) const {
    return make_batch<uint8_t>(request, [&](int64_t index, uint8_t* out) {
      const auto values = std::make_unique_for_overwrite<Real[]>(sample_size());
      const Placement placement = resize(request, index, values.get());
      std::transform(values.get(), values.get() + sample_size(), out,
                     [](Real value) { return to_byte(value); });
      return placement;
    });
  }

  int64_t checked(int64_t index) const {
    RAMET_CHECK(index >= 0 && index < size(), "{}: there is no image {}; the valid range is 0 to {}",
                listing_.folder().string(), index, size() - 1);
    return index;
  }

  /// Twice the sample's size leaves the antialiasing to our filter, and no crop is to be enlarged needlessly.
  int64_t pixels_needed(const BatchRequest& request) const {
    if (exact_) return 0;
    const std::optional<RandomResizedCrop>& crop = options_.augment.random_resized_crop;
    const double zoom = crop && request.random_key ? 1 / std::sqrt(crop->scale[0]) : 1;
    int64_t side = std::max(options_.height, options_.width);
    for (const int64_t resized : options_.resize.size) side = std::max(side, resized);
    return std::llround(std::clamp(zoom, 2.0, 1e6) * static_cast<double>(side));
  }

  /// Writes a sample with values from 0 to 255.
  template <class Real>
  Placement resize(const BatchRequest& request, int64_t index, Real* out) const {
    const ImageSize wanted{options_.height, options_.width};
    ImageSize whole;
    Transform transform;
    const auto choose = [&](int64_t height, int64_t width) {
      whole = {height, width};
      transform = choose_transform(whole, wanted, options_.augment, request, index, options_.resize);
      return source_region(transform, whole, wanted);
    };
    io::ImagePart part;
    read_verified(listing_, index, [&](std::string_view bytes) {
      part = io::decode_image_part(bytes, listing_.path(index).string(), {pixels_needed(request)}, choose);
    });
    auto& [image, top, left] = part;
    if (options_.grayscale) make_grey(image);
    const ImageView<Real> sample{out, wanted, channels_};
    apply_transform<uint8_t, Real>(
        transform, {image.pixels.data(), whole, channels_, {top, left, image.height, image.width}}, sample,
        levels_.black);
    const Effects effects = choose_effects(wanted, options_.augment, request, index);
    apply_effects(effects, sample, levels_);
    return {whole, wanted, transform, effects.degrees};
  }

  ImageListing listing_;
  std::shared_ptr<const ImageTargets> targets_;
  ImageFolderOptions options_;
  bool exact_;
  int64_t channels_;
  ByteScale scale_;
  Levels levels_;
  std::string fingerprint_;
  mutable Workers workers_;
};

std::shared_ptr<const ImageDataset> open_listing(ImageListing listing, const ImageFolderOptions& options,
                                                 std::vector<std::string>& warnings) {
  verify_images(listing, options.skip_corrupt, warnings);
  return image_dataset({std::move(listing)}, options);
}

}  // namespace

std::shared_ptr<const ImageTargets> class_targets(std::vector<std::string> classes) {
  return std::make_shared<ClassTargets>(std::move(classes));
}

std::shared_ptr<const ListedImages> image_dataset(LabeledImages images, const ImageFolderOptions& options,
                                                  bool exact) {
  return std::make_shared<ImageFiles>(std::move(images), options, exact);
}

std::shared_ptr<const ImageDataset> image_folder_dataset(const std::filesystem::path& folder,
                                                         const ImageFolderOptions& options,
                                                         std::vector<std::string>& warnings,
                                                         const std::vector<std::string>& classes) {
  return open_listing(list_classes(folder, classes, warnings), options, warnings);
}

std::shared_ptr<const ImageDataset> unlabeled_images(const std::filesystem::path& path,
                                                     const ImageFolderOptions& options,
                                                     std::vector<std::string>& warnings) {
  return open_listing(list_images(path, warnings), options, warnings);
}

}  // namespace ramet::data
