#pragma once

// Matrix products whose factors and result never exist as a whole. The caller makes each block of a factor
// when it is needed, and takes each block of the result while it is still in the cache.

#include <ramet/core/cpu/matmul/packed_matmul.h>
#include <ramet/core/tensor.h>

#include <functional>

namespace ramet::cpu {

struct Span {
  int64_t first;
  int64_t size;
};

/// The same block of each of several matrices.
struct Stage {
  float* data;
  int64_t row_stride;
  int64_t plane_stride;

  float* operator[](int64_t row) const { return data + row * row_stride; }
};

/// The lanes of the widest vector. A matrix with that many columns has at least a vector of them in each
/// block.
inline constexpr int64_t kMinStageColumns = 16;

/// A part of a dense tensor that is read as a matrix with rows of `width` elements.
inline Patch region_of(const Tensor& tensor, int64_t width, Span rows, Span columns) {
  const int64_t bytes = element_size(tensor.dtype());
  const std::byte* first =
      static_cast<const std::byte*>(tensor.data_ptr()) + (rows.first * width + columns.first) * bytes;
  if (columns.size == width) return {first, bytes, 0, 1, rows.size * width};
  return {first, bytes, width, rows.size, columns.size};
}

/// A tensor that stands for a factor or for the result.
struct StagedOperand {
  Tensor tensor;
  /// Fills a stage from the tensor, or for the result, the tensor from a stage.
  std::function<void(const Tensor& tensor, const Stage& stage, Span rows, Span columns)> transfer;
  /// Roughly the memory that `transfer` touches, which is fetched during the product before.
  std::function<Patch(const Tensor& tensor, Span rows, Span columns)> region;
};

/// One [rows, depth] @ [depth, columns] product for each plane. The order of its sums depends on these sizes
/// alone. The operands' functions are called from several threads.
struct StagedProduct {
  int64_t planes;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  /// Whether the depth runs through the batch, as in a weight's gradient. Then `left` makes blocks of
  /// [depth, rows], and `result` is given float32 tensors like its own, for shares that are added up.
  bool sums_over_batch;
  StagedOperand left;
  StagedOperand right;
  StagedOperand result;
};

void run_staged_product(const StagedProduct& product);

}  // namespace ramet::cpu
