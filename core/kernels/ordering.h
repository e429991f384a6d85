#pragma once

// Scans, sorts, and moving elements by the positions that those give. All tensors are contiguous.

#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/kernels/math.h>
#include <ramet/core/kernels/reductions.h>

#include <bit>

namespace ramet::kernels {

/// Along `shape.extent`, from its last element if `reverse`. All tensors have one compute dtype, and real
/// numbers accumulate in float64. With only `terms` it gives their running sums, and with only `factors`
/// their running products. With both, which must be real, out[i] = factors[i] * out[i - 1] + terms[i]; a
/// factor of zero then drops what came before it, even an infinity.
inline constinit Kernel<void(const Tensor& out, const Tensor& factors, const Tensor& terms,
                             ReducedShape shape, bool reverse)>
    scan{"scan"};

/// An integer that orders as `value` does, with NaN as the largest and with both zeros equal.
template <class T>
RAMET_INLINE int64_t order_key(T value, bool descending) {
  int64_t key = 0;
  if constexpr (std::is_integral_v<T>) {
    key = value;
  } else {
    using Bits = std::conditional_t<std::is_same_v<T, float>, int32_t, int64_t>;
    constexpr Bits kLargest = std::numeric_limits<Bits>::max();
    const auto bits = std::bit_cast<Bits>(value);
    // This negates the magnitude without a branch, which random signs would have mispredicted.
    const Bits sign = bits >> std::numeric_limits<Bits>::digits;
    key = std::isnan(value) ? kLargest : ((bits & kLargest) ^ sign) - sign;
  }
  return descending ? ~key : key;
}

/// `x` is [rows, n] in a compute dtype. The int64 `positions` [rows, k] tell which elements a stable sort of
/// each row puts first.
inline constinit Kernel<void(const Tensor& positions, const Tensor& x, bool descending)> sort_rows{
    "sort_rows"};

// The int64 `positions` are [rows, k], and point into the rows of a tensor [rows, n]. One that lies outside
// its row takes zero and puts nothing. The others of a row all differ, so nothing has to be added up.

inline constinit Kernel<void(const Tensor& out, const Tensor& x, const Tensor& positions)> take_distinct{
    "take_distinct"};
inline constinit Kernel<void(const Tensor& out, const Tensor& source, const Tensor& positions)> put_distinct{
    "put_distinct"};

/// The first of `count` ascending `ends` that lies above `value`, or else the last.
RAMET_INLINE int64_t interval_of(int64_t value, const int64_t* ends, int64_t count) {
  int64_t first = 0;
  for (int64_t last = count - 1; first < last;) {
    const int64_t middle = first + (last - first) / 2;
    if (ends[middle] > value) {
      last = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

/// The `interval_of` each of `values` [rows, k] among its row of `ends` [rows, n]. All are int64.
inline constinit Kernel<void(const Tensor& out, const Tensor& ends, const Tensor& values)> find_intervals{
    "find_intervals"};

/// Turns a position in row-major order into an index for each dimension.
class Coordinates {
 public:
  explicit Coordinates(const Dims& sizes) : rank_(static_cast<int64_t>(sizes.size())) {
    for (size_t dim = 0; dim < sizes.size(); ++dim) sizes_[dim] = sizes[dim];
  }

  RAMET_INLINE void write(int64_t* table, int64_t row, int64_t position) const {
    for (int64_t dim = rank_ - 1; dim > 0; --dim) {
      table[row * rank_ + dim] = position % sizes_[dim];
      position /= sizes_[dim];
    }
    table[row * rank_] = position;
  }

 private:
  std::array<int64_t, Dims::kCapacity> sizes_{};
  int64_t rank_;
};

/// `out` is not empty, and has a row for the `Coordinates` of each true element of `mask`.
inline constinit Kernel<void(const Tensor& out, const Tensor& mask)> find_true{"find_true"};

/// The one int64 of `size`, by which `op` sizes its result. A CUDA graph cannot hold that.
inline constinit Kernel<int64_t(const Tensor& size, std::string_view op)> read_size{"read_size"};

}  // namespace ramet::kernels
