#pragma once

#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/kernels/math.h>

namespace ramet::kernels {

/// The input positions of one output position along one axis: `count` of them, from `first`, a dilation
/// apart.
struct PoolWindow {
  int64_t first;
  int64_t count;
  int64_t divisor;  // This axis's factor in an average's divisor.
};

struct PoolAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 0;  // 0 for adaptive pooling, whose windows follow from the two sizes.
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  bool count_include_pad = false;

  RAMET_INLINE PoolWindow window(int64_t position) const {
    if (kernel == 0) {
      const int64_t first = position * input / output;
      const int64_t count = ((position + 1) * input + output - 1) / output - first;
      return {first, count, count};
    }
    const int64_t start = position * stride - padding;
    const int64_t skipped = taps_before(start, 0);
    const int64_t count = taps_before(start, input) - skipped;
    return {start + skipped * dilation, count,
            count_include_pad ? taps_before(start, input + padding) : count};
  }

  RAMET_INLINE int64_t taps_before(int64_t start, int64_t limit) const {
    const int64_t taps = limit <= start ? 0 : steps_in(limit - start + dilation - 1);
    return taps < kernel ? taps : kernel;
  }

  /// A GPU divides slowly, and few windows are dilated.
  RAMET_INLINE int64_t steps_in(int64_t distance) const {
    return dilation > 1 ? distance / dilation : distance;
  }
};

struct PoolGeometry {
  PoolAxis height;
  PoolAxis width;
};

// All tensors have four dimensions and are channels-last.

/// `winners`, if defined, has the sizes of `y`, and numbers each maximum's tap within its window. It is uint8
/// or, for windows with more taps than that can number, in the compute dtype.
inline constinit Kernel<void(const Tensor& y, const Tensor& winners, const Tensor& x,
                             const PoolGeometry& geometry)>
    max_pool{"max_pool"};

inline constinit Kernel<void(const Tensor& y, const Tensor& x, const PoolGeometry& geometry)> avg_pool{
    "avg_pool"};

/// Of max pooling if `winners` is defined, else of average pooling.
inline constinit Kernel<void(const Tensor& grad_x, const Tensor& grad_y, const Tensor& winners,
                             const PoolGeometry& geometry)>
    pool_backward{"pool_backward"};

}  // namespace ramet::kernels
