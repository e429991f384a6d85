// Convolutions, through cuDNN wherever it has an engine.

#include <ramet/core/cuda.h>
#include <ramet/core/cuda/direct_conv.h>
#include <ramet/core/cuda/dnn/session.h>
#include <ramet/core/kernels/products.h>
#include <ramet/core/ops/factories.h>

namespace ramet::cuda {
namespace {

using dnn::ConvPass;
using kernels::ConvGeometry;

void convolve(ConvPass pass, const Tensor& x, const Tensor& weight, const Tensor& y,
              const ConvGeometry& geometry) {
  const dnn::ConvProblem problem{.pass = pass,
                                 .dtype = x.dtype(),
                                 .deterministic = is_deterministic(),
                                 .x = dnn::as_extents(x.sizes()),
                                 .weight = dnn::as_extents(weight.sizes()),
                                 .y = dnn::as_extents(y.sizes()),
                                 .stride = geometry.stride,
                                 .padding = geometry.padding,
                                 .dilation = geometry.dilation};
  dnn::Session& session = dnn::Session::of(x.device());
  const dnn::Plan* plan = session.plan_for(problem);
  plan != nullptr ? session.run(*plan, {x, weight, y}) : direct_conv(problem, x, weight, y);
}

Tensor aligned(const Tensor& factor) {
  return dnn::is_aligned(factor)
             ? factor
             : empty(factor.sizes(), factor.options(), MemoryFormat::ChannelsLast).copy_(factor);
}

/// Calls `compute(result)` for a result in `dtype`, the factors', since cuDNN's engines give no other.
template <class Compute>
void compute_into(const Tensor& out, DType dtype, const Compute& compute) {
  if (out.dtype() == dtype && dnn::is_aligned(out)) return compute(out);
  const Tensor result = empty(out.sizes(), {dtype, out.device()}, MemoryFormat::ChannelsLast);
  compute(result);
  out.copy_(result);
}

void conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
          const ConvGeometry& geometry) {
  compute_into(y, x.dtype(), [&](const Tensor& result) {
    convolve(ConvPass::Output, aligned(x), aligned(weight), result, geometry);
  });
  if (bias.defined()) y.add_(bias.view({-1, 1, 1}));
}

void conv_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                         const ConvGeometry& geometry) {
  compute_into(grad_x, grad_y.dtype(), [&](const Tensor& result) {
    convolve(ConvPass::InputGradient, result, aligned(weight), aligned(grad_y), geometry);
  });
}

void conv_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                          const ConvGeometry& geometry) {
  compute_into(grad_weight, grad_y.dtype(), [&](const Tensor& result) {
    convolve(ConvPass::WeightGradient, aligned(x), result, aligned(grad_y), geometry);
  });
}

RAMET_REGISTER_KERNEL(conv, CUDA, conv);
RAMET_REGISTER_KERNEL(conv_input_gradient, CUDA, conv_input_gradient);
RAMET_REGISTER_KERNEL(conv_weight_gradient, CUDA, conv_weight_gradient);

}  // namespace
}  // namespace ramet::cuda
