#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/byte_inputs.h>
#include <ramet/data/checks.h>
#include <ramet/data/image_folder.h>
#include <ramet/data/images/listing.h>
#include <ramet/data/images/transform.h>
#include <ramet/data/workers.h>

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

class ImageFiles final : public ImageDataset {
 public:
  ImageFiles(ImageListing listing, const ImageFolderOptions& options, std::vector<std::string>& warnings)
      : listing_(std::move(listing)),
        options_(options),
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
    fingerprint_ = verify_images(listing_, options.skip_corrupt, warnings);
  }

  int64_t size() const override { return listing_.size(); }
  std::string fingerprint() const override { return fingerprint_; }
  const std::vector<std::string>& classes() const override { return listing_.classes(); }
  std::string_view file(int64_t index) const override { return listing_.name(checked(index)); }

  DatasetInfo info() const override {
    return {.input_shape = {channels_, options_.height, options_.width},
            .input_dtype = options_.dtype,
            .classes = std::ssize(classes())};
  }

  void check(const Limits& limits) const override {
    check_class_count(listing_.folder().string(), std::ssize(classes()), limits);
  }

  std::vector<uint64_t> sample_keys(std::span<const int64_t> indices) const override {
    std::vector<uint64_t> keys(indices.size());
    std::ranges::transform(indices, keys.begin(), [&](int64_t index) {
      const std::string_view content = listing_.pixel_checksum(checked(index));
      const std::string_view label =
          classes().empty() ? std::string_view() : classes()[listing_.label(index)];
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

  /// Has the workers call `load(index, place)` for each sample.
  template <class T, class Load>
  Batch make_batch(const BatchRequest& request, const Load& load) const {
    const int64_t count = std::ssize(request.indices);
    Tensor inputs = empty({count, channels_, options_.height, options_.width}, {dtype_of<T>(), kCPU},
                          MemoryFormat::ChannelsLast);
    Tensor targets = empty({count}, {kInt64, kCPU});
    for (int64_t i = 0; i < count; ++i)
      targets.data_ptr<int64_t>()[i] = listing_.label(checked(request.indices[i]));
    workers_.for_each(count,
                      [&](int64_t i) { load(request.indices[i], inputs.data_ptr<T>() + i * sample_size()); });
    return {inputs, targets};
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
      resize(request, index, out);
      Real* const end = out + sample_size();
      if (options_.round_pixels) std::transform(out, end, out, [](Real value) { return to_byte(value); });
      for (; out != end; out += row_size) {
        for (int64_t i = 0; i < row_size; ++i) out[i] = (out[i] - offsets[i]) * factors[i];
      }
    });
  }

  template <class Real>
  Batch bytes_batch(const BatchRequest& request) const {
    return make_batch<uint8_t>(request, [&](int64_t index, uint8_t* out) {
      const auto values = std::make_unique_for_overwrite<Real[]>(sample_size());
      resize(request, index, values.get());
      std::transform(values.get(), values.get() + sample_size(), out,
                     [](Real value) { return to_byte(value); });
    });
  }

  int64_t checked(int64_t index) const {
    RAMET_CHECK(index >= 0 && index < size(), "{}: there is no image {}; the valid range is 0 to {}",
                listing_.folder().string(), index, size() - 1);
    return index;
  }

  /// Twice the sample's size leaves the antialiasing to our filter, and no crop is to be enlarged needlessly.
  int64_t pixels_needed(const BatchRequest& request) const {
    const std::optional<RandomResizedCrop>& crop = options_.augment.random_resized_crop;
    const double zoom = crop && request.random_key ? 1 / std::sqrt(crop->scale[0]) : 1;
    int64_t side = std::max(options_.height, options_.width);
    for (const int64_t resized : options_.resize.size) side = std::max(side, resized);
    return std::llround(std::clamp(zoom, 2.0, 1e6) * static_cast<double>(side));
  }

  /// Writes a sample with values from 0 to 255.
  template <class Real>
  void resize(const BatchRequest& request, int64_t index, Real* out) const {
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
    constexpr std::array<double, io::Image::kChannels> kBlack{};
    apply_transform<uint8_t, Real>(
        transform, {image.pixels.data(), whole, channels_, {top, left, image.height, image.width}},
        {out, wanted, channels_}, std::span(kBlack).first(channels_));
  }

  ImageListing listing_;
  ImageFolderOptions options_;
  int64_t channels_;
  ByteScale scale_;
  std::string fingerprint_;
  mutable Workers workers_;
};

}  // namespace

std::shared_ptr<const ImageDataset> image_folder_dataset(const std::filesystem::path& folder,
                                                         const ImageFolderOptions& options,
                                                         std::vector<std::string>& warnings,
                                                         const std::vector<std::string>& classes) {
  return std::make_shared<ImageFiles>(list_classes(folder, classes, warnings), options, warnings);
}

std::shared_ptr<const ImageDataset> unlabeled_images(const std::filesystem::path& path,
                                                     const ImageFolderOptions& options,
                                                     std::vector<std::string>& warnings) {
  return std::make_shared<ImageFiles>(list_images(path, warnings), options, warnings);
}

}  // namespace ramet::data
