#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/checks.h>
#include <ramet/data/image_folder.h>
#include <ramet/data/images/listing.h>
#include <ramet/data/images/transform.h>
#include <ramet/data/workers.h>
#include <ramet/io/image.h>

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

class ImageFiles final : public ImageDataset {
 public:
  ImageFiles(ImageListing listing, const ImageFolderOptions& options, std::vector<std::string>& warnings)
      : listing_(std::move(listing)),
        options_(options),
        channels_(options.grayscale ? 1 : io::Image::kChannels) {
    RAMET_CHECK(options.height > 0 && options.width > 0, "an image cannot have {} x {} pixels", options.width,
                options.height);
    checked_value_dtype(options.dtype);
    check_augment(options.augment);
    check_normalize(options.normalize, channels_, listing_.folder().string());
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

  Batch get_batch(const BatchRequest& request) const override {
    const int64_t count = std::ssize(request.indices);
    Tensor inputs = empty({count, channels_, options_.height, options_.width}, {options_.dtype, kCPU},
                          MemoryFormat::ChannelsLast);
    Tensor targets = empty({count}, {kInt64, kCPU});
    for (int64_t i = 0; i < count; ++i)
      targets.data_ptr<int64_t>()[i] = listing_.label(checked(request.indices[i]));
    const int64_t sample_size = channels_ * options_.height * options_.width;
    workers_.for_each(count, [&](int64_t i) {
      options_.dtype == kFloat32
          ? load(request, request.indices[i], inputs.data_ptr<float>() + i * sample_size)
          : load(request, request.indices[i], inputs.data_ptr<double>() + i * sample_size);
    });
    return {inputs, targets};
  }

 private:
  int64_t checked(int64_t index) const {
    RAMET_CHECK(index >= 0 && index < size(), "{}: there is no image {}; the valid range is 0 to {}",
                listing_.folder().string(), index, size() - 1);
    return index;
  }

  /// Twice the sample's size leaves the antialiasing to our filter, and no crop is to be enlarged needlessly.
  int64_t pixels_needed(const BatchRequest& request) const {
    const std::optional<RandomResizedCrop>& crop = options_.augment.random_resized_crop;
    const double zoom = crop && request.random_key ? 1 / std::sqrt(crop->scale[0]) : 1;
    return std::llround(std::clamp(zoom, 2.0, 1e6) *
                        static_cast<double>(std::max(options_.height, options_.width)));
  }

  template <class Real>
  void load(const BatchRequest& request, int64_t index, Real* out) const {
    io::Image image = io::read_image(listing_.path(index), {.shortest_side = pixels_needed(request)});
    if (options_.grayscale) make_grey(image);
    const ImageSize stored{image.height, image.width};
    const ImageSize wanted{options_.height, options_.width};
    constexpr std::array<double, io::Image::kChannels> kBlack{};
    apply_transform<uint8_t, Real>(choose_transform(stored, wanted, options_.augment, request, index),
                                   {image.pixels.data(), stored, channels_}, {out, wanted, channels_},
                                   std::span(kBlack).first(channels_));
    const auto& [means, deviations] = options_.normalize;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const Real offset = means[channel % means.size()] * kWhite;
      const Real scale = 1 / (deviations[channel % deviations.size()] * kWhite);
      for (int64_t i = channel; i < wanted.height * wanted.width * channels_; i += channels_) {
        out[i] = (out[i] - offset) * scale;
      }
    }
  }

  ImageListing listing_;
  ImageFolderOptions options_;
  int64_t channels_;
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
