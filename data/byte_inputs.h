#pragma once

#include <ramet/data/dataset.h>

namespace ramet::data {

struct Normalize;

/// The rule that reads `unit` as 1, and then applies `normalize`.
ByteScale byte_scale(const Normalize& normalize, double unit, DType dtype);

/// Sends the inputs of byte batches to one device, and scales them there.
class ByteUploader {
 public:
  explicit ByteUploader(Device device) : device_(device) {}

  /// The batch that `Dataset::get_batch` gives, bit for bit, with its inputs on the device.
  Batch operator()(const ByteBatch& bytes);

 private:
  /// `values` for each element of a sample like those of `inputs`.
  Tensor spread(const std::vector<double>& values, const Tensor& inputs) const;

  Device device_;
  ByteScale scale_;
  Tensor offsets_;
  Tensor factors_;
};

}  // namespace ramet::data
