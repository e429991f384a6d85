#pragma once

// How `packed_matmul` sees its tensors and its memory, on every instruction set.

#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/kernels/matrix_layout.h>

#include <algorithm>
#include <cstddef>

namespace ramet::cpu {

inline constexpr int64_t kCacheLine = 64;

inline constexpr size_t kWorkspaceBytes = size_t{2} << 20;

/// `kWorkspaceBytes` that belong to the calling thread.
float* thread_workspace();

/// [begin, end)
struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  /// Its first `most` members, and the `most` that follow `part`.
  Range first(int64_t most) const { return {begin, std::min(begin + most, end)}; }
  Range after(Range part, int64_t most) const { return Range{part.end, end}.first(most); }
};

/// A part of a matrix in memory: `count` runs of `length` adjacent elements, `stride` elements apart.
struct Patch {
  const std::byte* data = nullptr;
  int64_t element_size = 0;
  int64_t stride = 0;
  int64_t count = 0;
  int64_t length = 0;
};

/// One matrix of a factor.
class Factor {
 public:
  Factor(const Tensor& tensor, int64_t matrix)
      : layout_(kernels::matrix_layout(tensor)),
        element_size_(element_size(tensor.dtype())),
        data_(static_cast<const std::byte*>(tensor.data_ptr()) +
              matrix * layout_.batch_stride * element_size_) {}

  bool is_row_major() const { return layout_.row_major; }
  bool is_narrow() const { return element_size_ < 4; }

  Patch patch(Range rows, Range columns) const {
    if (rows.empty() || columns.empty()) return {};
    const auto [lines, run] = layout_.row_major ? std::pair(rows, columns) : std::pair(columns, rows);
    return {data_ + (lines.begin * layout_.line_stride + run.begin) * element_size_, element_size_,
            layout_.line_stride, lines.size(), run.size()};
  }

 private:
  kernels::MatrixLayout layout_;
  int64_t element_size_;
  const std::byte* data_;
};

/// Fetches the patch that is needed next, a few cache lines at a time, while the arithmetic goes on.
class Prefetcher {
 public:
  /// It is done after `steps` calls of `step`.
  Prefetcher(const Patch& patch, int64_t steps)
      : run_(patch.data),
        stride_(patch.stride * patch.element_size),
        length_(patch.length * patch.element_size + reinterpret_cast<uintptr_t>(patch.data) % kCacheLine),
        runs_left_(patch.count),
        runs_a_step_(ceil_div(patch.count, steps)),
        piece_(
            ceil_div(length_, std::max<int64_t>(steps / std::max<int64_t>(patch.count, 1), 1) * kCacheLine) *
            kCacheLine) {}

  void step() {
    if (runs_left_ <= 0) return;
    const std::byte* from = run_ + offset_;
    for (int64_t run = 0; run < runs_a_step_; ++run, from += stride_) {
      for (int64_t i = 0; i < piece_; i += kCacheLine) __builtin_prefetch(from + i, 0, 2);
    }
    offset_ += piece_;
    if (offset_ < length_) return;
    offset_ = 0;
    run_ += runs_a_step_ * stride_;
    runs_left_ -= runs_a_step_;
  }

 private:
  const std::byte* run_;
  int64_t stride_;
  int64_t length_;
  int64_t runs_left_;
  // Every step fetches as much, so that its branches are predicted. The last may overshoot, which is
  // harmless.
  int64_t runs_a_step_;
  int64_t piece_;
  int64_t offset_ = 0;
};

}  // namespace ramet::cpu
