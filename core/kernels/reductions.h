#pragma once

#include <ramet/core/kernels/dispatch.h>

namespace ramet::kernels {

/// Reads a dense tensor, in memory order, as [outer, extent, inner]. The result is [outer, inner].
struct ReducedShape {
  int64_t outer = 1;
  int64_t extent = 1;
  int64_t inner = 1;
};

enum class Extreme : uint8_t { Max, Min };

/// out = sum / divisor. For integers `out` is int64; for floats it has the dtype of `x` or float32.
inline constinit Kernel<void(const Tensor& out, const Tensor& x, ReducedShape shape, double divisor)> sum{
    "sum"};

/// `x` and `out` are both float32, float64 or int64.
inline constinit Kernel<void(const Tensor& out, const Tensor& x, ReducedShape shape)> product{"product"};

inline constinit Kernel<void(const Tensor& values, const Tensor& indices, const Tensor& x, ReducedShape shape,
                             Extreme which)>
    extreme{"extreme"};

// Over the last dimension of contiguous tensors of one dtype. `log` selects log-softmax.

inline constinit Kernel<void(const Tensor& y, const Tensor& x, bool log)> softmax{"softmax"};
inline constinit Kernel<void(const Tensor& grad_x, const Tensor& grad_y, const Tensor& y, bool log)>
    softmax_backward{"softmax_backward"};

}  // namespace ramet::kernels
