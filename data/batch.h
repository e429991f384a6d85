#pragma once

#include <ramet/core/tensor.h>

#include <string_view>
#include <vector>

namespace ramet::data {

/// Consecutive samples of a batch. It may be empty.
struct Range {
  int64_t first = 0;
  int64_t count = 0;

  /// The `index`-th of `parts` consecutive pieces, whose sizes differ by at most one, the larger ones first.
  Range part(int64_t index, int64_t parts) const;
  bool fits_in(int64_t size) const { return first >= 0 && count >= 0 && count <= size - first; }

  friend bool operator==(Range, Range) = default;
};

/// Named tensors that each have one entry per sample along their first dimension.
class Batch {
 public:
  Batch() = default;
  /// Names them "inputs" and "targets".
  Batch(Tensor inputs, Tensor targets);
  explicit Batch(NamedTensors tensors);

  /// The number of samples.
  int64_t size() const { return tensors_.empty() ? 0 : tensors_.front().tensor.sizes()[0]; }
  const NamedTensors& tensors() const { return tensors_; }
  bool contains(std::string_view name) const;
  const Tensor& at(std::string_view name) const;
  const Tensor& inputs() const { return at("inputs"); }
  const Tensor& targets() const { return at("targets"); }

  /// Views of some of the samples.
  Batch slice(Range samples) const;
  Batch to(Device device) const;

 private:
  NamedTensors tensors_;
};

/// How uint8 inputs [N, C, ...] become values: (byte - offset) * factor, with each number and each step
/// rounded to `dtype`. Each list has one entry, or one per channel.
struct ByteScale {
  DType dtype = kFloat32;
  std::vector<double> offsets = {0};
  std::vector<double> factors = {1};

  friend bool operator==(const ByteScale&, const ByteScale&) = default;
};

/// A batch whose inputs are still uint8, and so a quarter of float32's size on their way to a GPU.
struct ByteBatch {
  Batch batch = {};
  ByteScale scale = {};
};

}  // namespace ramet::data
