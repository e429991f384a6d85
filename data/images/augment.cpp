#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/checks.h>
#include <ramet/data/images/transform.h>

namespace ramet::data {

namespace {

class Augmented final : public Dataset {
 public:
  Augmented(DatasetPtr images, const Augment& augment, std::vector<double> black)
      : images_(std::move(images)), augment_(augment), black_(std::move(black)) {}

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
      apply_transform<Real, Real>(choose_transform(size, size, augment_, request, index),
                                  {inputs.data_ptr<Real>() + offset, size, channels},
                                  {changed.data_ptr<Real>() + offset, size, channels}, black_);
      offset += channels * size.height * size.width;
    }
    return changed;
  }

  DatasetPtr images_;
  Augment augment_;
  std::vector<double> black_;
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
  std::vector<double> black(info.input_shape[0]);
  for (size_t i = 0; i < black.size(); ++i) {
    black[i] = -normalize.mean[i % normalize.mean.size()] / normalize.std[i % normalize.std.size()];
  }
  return std::make_shared<Augmented>(std::move(images), augment, std::move(black));
}

}  // namespace ramet::data
