// Convolutions, through cuDNN wherever it has an engine.

#include <ramet/core/cuda.h>
#include <ramet/core/cuda/conv/conv_parts.h>
#include <ramet/core/cuda/conv/direct_conv.h>
#include <ramet/core/cuda/dnn/session.h>
#include <ramet/core/cuda/matmul/tensor_cores.h>
#include <ramet/core/kernels/products.h>

namespace ramet::cuda {
namespace {

using dnn::ConvPass;
using kernels::ConvGeometry;

/// With fewer channels than this on either side, an engine may do better without tensor cores.
constexpr int64_t kChannelsForTensorCores = 16;

void run_plan(ConvPass pass, const Tensor& x, const Tensor& weight, const Tensor& y,
              const ConvGeometry& geometry) {
  const dnn::ConvProblem problem{.pass = pass,
                                 .dtype = x.dtype(),
                                 .deterministic = is_deterministic(),
                                 .x = dnn::as_extents(x.sizes()),
                                 .weight = dnn::as_extents(weight.sizes()),
                                 .y = dnn::as_extents(y.sizes()),
                                 .stride = geometry.stride,
                                 .padding = geometry.padding,
                                 .dilation = geometry.dilation,
                                 .tf32 = uses_tf32(x)};
  const auto described = [&] {
    return fmt::format("the {} convolution of {} with {}", x.dtype(), x.sizes(), weight.sizes());
  };
  dnn::Session& session = dnn::Session::of(x.device());
  const dnn::Plan* plan = session.plan_for(problem);
  if (plan == nullptr) {
    warn_once("cuDNN's engine",
              fmt::format("cuDNN has no engine for {}, so a much slower kernel runs it", described()));
    return direct_conv(problem, x, weight, y);
  }
  if (expects_tensor_cores(x) && !plan->uses_tensor_cores() &&
      std::min(weight.size(0) / geometry.groups, weight.size(1)) >= kChannelsForTensorCores) {
    warn_of_no_tensor_cores("cuDNN", described());
  }
  session.run(*plan, {x, weight, y});
}

/// `tensor` if cuDNN can take it as it is, and else new memory.
Tensor place_for(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype && dnn::is_aligned(tensor)
             ? tensor
             : empty(tensor.sizes(), {dtype, tensor.device()}, MemoryFormat::ChannelsLast);
}

/// cuDNN's engines take all three tensors in one dtype, that of the factors.
void convolve_part(ConvPass pass, const std::array<Tensor, 3>& tensors, const ConvGeometry& geometry) {
  const size_t result = pass == ConvPass::InputGradient ? 0 : pass == ConvPass::WeightGradient ? 1 : 2;
  const DType dtype = supported_dtype(tensors[(result + 1) % 3]);
  std::array<Tensor, 3> placed;
  for (size_t i = 0; i < 3; ++i) {
    placed[i] = place_for(tensors[i], dtype);
    if (i != result && !placed[i].is_same(tensors[i])) placed[i].copy_(tensors[i].detach());
  }
  run_plan(pass, placed[0], placed[1], placed[2], geometry);
  if (!placed[result].is_same(tensors[result])) tensors[result].copy_(placed[result]);
}

void convolve(ConvPass pass, const Tensor& x, const Tensor& weight, const Tensor& y,
              const ConvGeometry& geometry) {
  convolve_in_parts(pass, x, weight, y, samples_per_part(x.sizes(), y.sizes()),
                    [&](const auto&... part) { convolve_part(pass, {part...}, geometry); });
}

void conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
          const ConvGeometry& geometry) {
  convolve(ConvPass::Output, x, weight, y, geometry);
  if (bias.defined()) y.add_(bias.view({-1, 1, 1}));
}

void conv_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                         const ConvGeometry& geometry) {
  convolve(ConvPass::InputGradient, grad_x, weight, grad_y, geometry);
}

void conv_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                          const ConvGeometry& geometry) {
  convolve(ConvPass::WeightGradient, x, grad_weight, grad_y, geometry);
}

RAMET_REGISTER_KERNEL(conv, CUDA, conv);
RAMET_REGISTER_KERNEL(conv_input_gradient, CUDA, conv_input_gradient);
RAMET_REGISTER_KERNEL(conv_weight_gradient, CUDA, conv_weight_gradient);

}  // namespace
}  // namespace ramet::cuda
