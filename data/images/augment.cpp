#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/checks.h>
#include <ramet/data/images/effects.h>
#include <ramet/data/images/mixing.h>

namespace ramet::data {

namespace {

class Augmented final : public Dataset, public Augmenting {
 public:
  Augmented(DatasetPtr images, const Augment& augment, Levels levels)
      : images_(std::move(images)), augment_(augment), levels_(std::move(levels)) {}

  const Augment& augment() const override { return augment_; }
  int64_t size() const override { return images_->size(); }
  DatasetInfo info() const override { return images_->info(); }
  std::string fingerprint() const override { return images_->fingerprint(); }
  void check(const Limits& limits) const override { images_->check(limits); }
  std::vector<uint64_t> sample_keys(std::span<const int64_t> indices) const override {
    return images_->sample_keys(indices);
  }

  Batch get_batch(const BatchRequest& request) const override {
    Batch batch = images_->get_batch(request);
    if (!request.random_key || batch.size() == 0) return batch;
    const Tensor inputs = batch.inputs().contiguous(MemoryFormat::ChannelsLast);
    return {inputs.dtype() == kFloat32 ? change<float>(inputs, request) : change<double>(inputs, request),
            batch.targets()};
  }

 private:
  template <class Real>
  Tensor change(const Tensor& inputs, const BatchRequest& request) const {
    Tensor changed = empty(inputs.sizes(), {inputs.dtype(), kCPU}, MemoryFormat::ChannelsLast);
    const int64_t channels = inputs.size(1);
    const ImageSize size{inputs.size(2), inputs.size(3)};
    for (int64_t offset = 0; const int64_t index : request.indices) {
      const ImageView<Real> sample{changed.data_ptr<Real>() + offset, size, channels};
      apply_transform<Real, Real>(choose_transform(size, size, augment_, request, index),
                                  {inputs.data_ptr<Real>() + offset, size, channels}, sample, levels_.black);
      apply_effects(choose_effects(size, augment_, request, index), sample, levels_);
      offset += channels * size.height * size.width;
    }
    return changed;
  }

  DatasetPtr images_;
  Augment augment_;
  Levels levels_;
};

}  // namespace

DatasetPtr augmented(DatasetPtr images, const Augment& augment, const Normalize& normalize) {
  RAMET_CHECK(images != nullptr, "augmented: the dataset is null");
  const DatasetInfo info = images->info();
  if (info.input_shape.size() != 3 || !is_floating_point(info.input_dtype)) {
    fail<InputError>("only images [C, H, W] can be augmented, and the inputs are {} of shape {}",
                     info.input_dtype, info.input_shape);
  }
  if (info.target_shape.size() > 1) {
    fail<InputError>("the targets of shape {} would not move with their images", info.target_shape);
  }
  checked_value_dtype(info.input_dtype);
  check_augment(augment);
  check_normalize(normalize, info.input_shape[0], "augmented");
  const int64_t channels = info.input_shape[0];
  if (augment.color_jitter && channels != 1 && channels != io::Image::kChannels)
    fail<InputError>("color_jitter takes images of 1 or 3 channels, and these have {}", channels);
  Levels levels{{}, {}, std::vector<double>(channels)};
  for (int64_t i = 0; i < channels; ++i) {
    const double mean = normalize.mean[i % normalize.mean.size()];
    const double deviation = normalize.std[i % normalize.std.size()];
    levels.black.push_back(-mean / deviation);
    levels.white.push_back((1 - mean) / deviation);
  }
  const auto result = std::make_shared<Augmented>(std::move(images), augment, std::move(levels));
  // Values that are no colours should show before training starts.
  if (const int64_t first = 0; augment.color_jitter && result->size() > 0)
    result->get_batch({{&first, 1}, 0});
  return result;
}

}  // namespace ramet::data
