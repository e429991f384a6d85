// SwiGLU and GeGLU. Backward keeps their two inputs, and neither the activation nor the result.

#include <ramet/core/autograd/dropped.h>
#include <ramet/core/autograd/second_order.h>
#include <ramet/core/fused_op.h>
#include <ramet/core/kernels/gating.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/ops/transformer.h>

namespace ramet {
namespace {

using kernels::Gate;

Tensor decompose_gating(const Tensor& gate, const Tensor& value, Gate activation) {
  if (activation == Gate::Silu) return silu(gate) * value;
  return gelu(gate, activation == Gate::Gelu ? GeluApproximation::None : GeluApproximation::Tanh) * value;
}

bool gating_fits(const Tensor& gate, const Tensor& value, Gate /*activation*/) {
  return gate.is_floating_point() && gate.dtype() == value.dtype() && gate.sizes() == value.sizes();
}

Tensor fused_gating(const Tensor& gate, const Tensor& value, Gate activation) {
  Op op(activation == Gate::Silu ? "swiglu" : "geglu", {gate, value});
  const Tensor gates = gate.detach().contiguous();
  const Tensor values = value.detach().contiguous();
  const auto compute = [gates, values, activation] {
    Tensor result = empty(gates.sizes(), gates.options());
    kernels::gating(result, gates, values, activation);
    return result;
  };
  Tensor out = compute();
  if (!needs_grad(gate, value)) return out;

  op.record_differentiable(
      out, {gate, value},
      [activation, saved = std::array{op.save(gates), op.save(values)}](const Tensor& grad,
                                                                        const Node& node) {
        if (is_grad_enabled()) {
          const std::vector inputs = {node.input(0, saved[0].get()), node.input(1, saved[1].get())};
          return autograd::backward_through(node, inputs,
                                            {decompose_gating(inputs[0], inputs[1], activation)}, {grad});
        }
        Gradients grads{empty(grad.sizes(), grad.options()), empty(grad.sizes(), grad.options())};
        kernels::gating_backward(grads[0], grads[1], grad.contiguous(), saved[0].get(), saved[1].get(),
                                 activation);
        return grads;
      });
  autograd::remake_instead_of_saving(out, compute);
  return out;
}

constexpr FusedOp kGating{decompose_gating, fused_gating, gating_fits};

}  // namespace

Tensor detail::swiglu(const Tensor& gate, const Tensor& value) { return kGating(gate, value, Gate::Silu); }

Tensor detail::geglu(const Tensor& gate, const Tensor& value, GeluApproximation approximate) {
  return kGating(gate, value, approximate == GeluApproximation::Tanh ? Gate::GeluTanh : Gate::Gelu);
}

}  // namespace ramet
