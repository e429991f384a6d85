#pragma once

// The last step of a product: from float32 sums, through an activation or its derivative, to the result.

#include <ramet/core/cpu/convert.h>
#include <ramet/core/cpu/matmul/packed_matmul.h>
#include <ramet/core/ops/feed_forward.h>

namespace ramet::cpu {

class Epilogue {
 public:
  enum class Pass : uint8_t { Forward, Backward };

  /// `out` and `aux` are contiguous and of one dtype, which is not float64. A GELU's aux is its derivative:
  /// forward writes it if there is one, and backward has only to multiply.
  explicit Epilogue(const Tensor& out, Activation activation = Activation::None, Pass pass = Pass::Forward,
                    const Tensor& aux = {});

  /// Whether float32 sums in the result's own memory need nothing more.
  bool only_stores() const { return function_ == nullptr; }

  /// Reads `count` elements of the result from `offset` on, for a product that adds to them.
  void load(float* sums, int64_t offset, int64_t count) const {
    widen_(sums, 1, out_ + offset * element_size_, 1, count);
  }
  /// Writes `count` elements of the result from `offset` on. `sums` may be those very elements.
  void finish(const float* sums, int64_t offset, int64_t count) const;
  /// Writes the whole result, on the device's threads. `sums` has its dtype, and may be the result itself.
  void finish(const Tensor& sums) const;

  /// The memory of the result, and of the aux, under `rows` runs of `count` elements that lie `stride`
  /// apart.
  Patch out_patch(int64_t offset, int64_t stride, int64_t rows, int64_t count) const {
    return {out_ + offset * element_size_, element_size_, stride, rows, count};
  }
  Patch aux_patch(int64_t offset, int64_t stride, int64_t rows, int64_t count) const {
    return aux_ != nullptr ? Patch{aux_ + offset * element_size_, element_size_, stride, rows, count}
                           : Patch();
  }

  using Function = void (*)(float* out, float* aux, const float* sums, int64_t count);

 private:
  std::byte* out_;
  std::byte* aux_;
  DType dtype_;
  int64_t element_size_;
  Pass pass_;
  Function function_;
  Converter widen_;
  Converter narrow_;
};

}  // namespace ramet::cpu
