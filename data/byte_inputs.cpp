#include <ramet/core/ops/factories.h>
#include <ramet/data/arrays.h>
#include <ramet/data/byte_inputs.h>

#include <algorithm>

namespace ramet::data {

ByteScale byte_scale(const Normalize& normalize, double unit, DType dtype) {
  ByteScale scale{.dtype = dtype, .offsets = normalize.mean, .factors = normalize.std};
  for (double& offset : scale.offsets) offset *= unit;
  for (double& factor : scale.factors) factor = 1 / (factor * unit);
  return scale;
}

// With the layout of a sample, the kernels read along one contiguous row, and not three channels at a time.
Tensor ByteUploader::spread(const std::vector<double>& values, const Tensor& inputs) const {
  std::vector<int64_t> sizes(inputs.dim(), 1);
  sizes[1] = std::ssize(values);
  const Tensor sample = empty_like(inputs.narrow(0, 0, 1));
  return sample.copy_(tensor(values, {inputs.dtype(), kCPU}).view(sizes).to(device_));
}

Batch ByteUploader::operator()(const ByteBatch& bytes) {
  const Tensor inputs = bytes.batch.inputs().to(device_, bytes.scale.dtype);
  if (inputs.numel() > 0) {
    if (!offsets_.defined() || scale_ != bytes.scale ||
        offsets_.sizes().slice(1) != inputs.sizes().slice(1)) {
      offsets_ = spread(bytes.scale.offsets, inputs);
      factors_ = spread(bytes.scale.factors, inputs);
      scale_ = bytes.scale;
    }
    inputs.sub_(offsets_).mul_(factors_);
  }
  NamedTensors tensors = bytes.batch.tensors();
  std::ranges::find(tensors, "inputs", &NamedTensor::name)->tensor = inputs;
  return Batch(std::move(tensors));
}

}  // namespace ramet::data
