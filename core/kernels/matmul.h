#pragma once

// Matrix products: out [M, N] from a [M, K] and b [K, N], or the same with a batch dimension before all
// three. No tensor is empty.
//
// - The factors have one floating dtype. Each of their matrices is row-major or column-major, maybe with gaps
//   between its lines.
// - Beside a float32 or bfloat16 `a`, `b` may be a whole compressed matrix (core/compressed.h) without an
//   update. Its values are rounded to the dtype of `a`.
// - `out` is contiguous, and has the factors' dtype or float32.
// - The optional `bias` [N] is contiguous, and has the factors' compute dtype.

#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/ops/feed_forward.h>

namespace ramet::kernels {

/// Whether the device also takes a float32 `b` beside a bfloat16 `a`, and rounds it on the way.
bool rounds_while_multiplying(Device device);

/// out = activation(a @ b + bias)
inline constinit Kernel<void(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias,
                             Activation activation)>
    matmul{"matmul"};

/// out += a @ b
inline constinit Kernel<void(const Tensor& out, const Tensor& a, const Tensor& b)> add_matmul{"add_matmul"};

// An activation's backward reads an auxiliary tensor `aux`, with the size and the dtype of its result. For
// ReLU that is the result itself. For GELU it is whatever the back end chooses: the input, say, or the
// derivative.

/// `matmul` with a GELU, which also writes its aux.
inline constinit Kernel<void(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias,
                             Activation activation, const Tensor& aux)>
    matmul_with_aux{"matmul_with_aux"};

/// out = grad * activation', both contiguous. The optional `grad_bias`, in the compute dtype, gets the sums
/// of `out` over all but its last dimension.
inline constinit Kernel<void(const Tensor& out, const Tensor& grad, const Tensor& grad_bias,
                             Activation activation, const Tensor& aux)>
    activation_backward{"activation_backward"};

/// The same with a @ b for `grad`, without a batch dimension.
inline constinit Kernel<void(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& grad_bias,
                             Activation activation, const Tensor& aux)>
    matmul_activation_backward{"matmul_activation_backward"};

}  // namespace ramet::kernels
