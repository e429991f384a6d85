#pragma once

// activation(gate) * value, as in a gated MLP. All tensors are contiguous, and have the same sizes and one
// floating dtype, to which each step is rounded as it is between the separate ops.

#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/kernels/unary_functors.h>

namespace ramet::kernels {

enum class Gate : uint8_t { Silu, Gelu, GeluTanh };

/// Calls `body.template operator()<F>()` with the activation's functor.
template <class Body>
void visit_gate(Gate activation, const Body& body) {
  switch (activation) {
    case Gate::Silu: return body.template operator()<functors::Silu>();
    case Gate::Gelu: return body.template operator()<functors::Gelu>();
    case Gate::GeluTanh: return body.template operator()<functors::GeluTanh>();
  }
}

inline constinit Kernel<void(const Tensor& out, const Tensor& gate, const Tensor& value, Gate activation)>
    gating{"gating"};

inline constinit Kernel<void(const Tensor& grad_gate, const Tensor& grad_value, const Tensor& grad,
                             const Tensor& gate, const Tensor& value, Gate activation)>
    gating_backward{"gating_backward"};

}  // namespace ramet::kernels
