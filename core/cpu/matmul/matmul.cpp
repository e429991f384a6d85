// The kernels of kernels/matmul.h, and the rule for whose code multiplies.

#include <hwy/base.h>
#include <ramet/core/compressed.h>
#include <ramet/core/cpu/matmul/matmul.h>
#include <ramet/core/cpu/matmul/plain_products.h>
#include <ramet/core/cpu/runtime/onednn.h>
#include <ramet/core/kernels/matmul.h>
#include <ramet/core/kernels/reductions.h>
#include <ramet/core/ops/functor_op.h>

namespace ramet::cpu {
namespace {

using functors::Part;
using Pass = Epilogue::Pass;

bool onednn_is_faster(const Product& product) {
  // Up to here, a call of oneDNN costs about as much as the arithmetic.
  constexpr int64_t kSmallProduct = int64_t{1} << 21;
  constexpr int64_t kSmallMatrix = int64_t{1} << 16;
  const Tensor& a = product.a;
  const bool is_narrow = a.dtype() == kBFloat16;
  if (is_narrow && !has_native_bfloat16()) return false;
  // A single row does not pay for packing.
  if (a.size(-2) == 1 && product.b.numel() > kSmallMatrix) return is_narrow || HWY_ARCH_X86;
  return is_narrow && has_matrix_unit() && product.out.numel() * a.size(-1) > kSmallProduct;
}

/// Epilogues are always ours: oneDNN's ReLU would turn a NaN into zero, and so hide a run that has diverged.
void multiply(const Product& product, const Epilogue& epilogue) {
  const auto& [out, a, b, bias, accumulates] = product;
  const bool suits_onednn = !is_compressed(b) && onednn_is_faster(product);
  if (a.dtype() == kFloat16 || (suits_onednn && accumulates && out.dtype() != kFloat32)) {
    const Tensor sums = accumulates ? out.to(kFloat32) : empty_like(out, kFloat32);
    const DType dtype = a.dtype() == kFloat16 ? kFloat32 : a.dtype();
    multiply({sums, a.to(dtype), b.to(dtype), bias, accumulates}, Epilogue(sums));
    if (!sums.is_same(out)) out.copy_(sums);
  } else if (thin_matmul(product, epilogue)) {
    return;
  } else if (!suits_onednn || !onednn_matmul(product)) {
    return packed_matmul(product, epilogue);
  }
  if (!epilogue.only_stores()) epilogue.finish(out);
}

/// For float64, which goes step by step and whose aux is the activation's input.
void apply_functor(const Tensor& out, Activation activation, Part part,
                   std::initializer_list<Operand> inputs) {
  const FunctorInfo functor = activation == Activation::Relu   ? info_of<functors::Relu>()
                              : activation == Activation::Gelu ? info_of<functors::Gelu>()
                                                               : info_of<functors::GeluTanh>();
  kernels::elementwise(out, inputs, {functor.index, part, kFloat64, {}});
}

void matmul_with_aux(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias,
                     Activation activation, const Tensor& aux) {
  if (a.dtype() != kFloat64)
    return multiply({out, a, b, bias}, Epilogue(out, activation, Pass::Forward, aux));
  const Tensor sums = aux.defined() ? aux.view(out.sizes()) : out;
  plain_matmul(sums, a, b, bias);
  if (activation != Activation::None) apply_functor(out, activation, Part::Value, {sums});
}

void matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, Activation activation) {
  matmul_with_aux(out, a, b, bias, activation, {});
}

void add_matmul(const Tensor& out, const Tensor& a, const Tensor& b) {
  if (a.dtype() != kFloat64) return multiply({out, a, b, {}, /*accumulates=*/true}, Epilogue(out));
  plain_matmul(out, a, b, /*bias=*/out.clone());
}

/// A pass of its own, while `grad` is still in cache, costs about a hundredth of a step.
void sum_bias_gradient(const Tensor& grad_bias, const Tensor& grad) {
  if (!grad_bias.defined()) return;
  kernels::sum(grad_bias, grad, {.extent = grad.numel() / grad.size(-1), .inner = grad.size(-1)}, 1);
}

void activation_backward(const Tensor& out, const Tensor& grad, const Tensor& grad_bias,
                         Activation activation, const Tensor& aux) {
  if (out.dtype() == kFloat64) {
    apply_functor(out, activation, Part::Left, {grad, aux.view(out.sizes())});
  } else {
    Epilogue(out, activation, Pass::Backward, aux).finish(grad);
  }
  sum_bias_gradient(grad_bias, out);
}

void matmul_activation_backward(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& grad_bias,
                                Activation activation, const Tensor& aux) {
  if (out.dtype() == kFloat64) {
    plain_matmul(out, a, b, {});
    return activation_backward(out, out, grad_bias, activation, aux);
  }
  multiply({out, a, b, {}}, Epilogue(out, activation, Pass::Backward, aux));
  sum_bias_gradient(grad_bias, out);
}

RAMET_REGISTER_KERNEL(matmul, CPU, matmul);
RAMET_REGISTER_KERNEL(add_matmul, CPU, add_matmul);
RAMET_REGISTER_KERNEL(matmul_with_aux, CPU, matmul_with_aux);
RAMET_REGISTER_KERNEL(activation_backward, CPU, activation_backward);
RAMET_REGISTER_KERNEL(matmul_activation_backward, CPU, matmul_activation_backward);

}  // namespace
}  // namespace ramet::cpu

bool ramet::kernels::rounds_while_multiplying(Device device) {
  return device.is_cpu() && !cpu::has_native_bfloat16();
}
