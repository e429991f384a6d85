#include <ramet/core/fusion/defer.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/conv_support.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/runtime/bf16_weight_cache.h>

namespace ramet {
namespace {

using kernels::ConvGeometry;

Tensor convolve(Op& op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                const ConvGeometry& geometry, const Dims& sizes) {
  const DType dtype = product_dtype(op, x, weight);
  const Tensor images = x.detach().to(dtype).contiguous(kChannelsLast);
  const Tensor filters = as_filters(weight, dtype);
  Tensor y = empty(sizes, images.options(), kChannelsLast);
  if (y.numel() > 0) kernels::conv(y, images, filters, as_kernel_vector(bias, dtype), geometry);

  if (needs_grad(x, weight, bias)) {
    op.record_differentiable(
        y, {x, weight, bias},
        [geometry, saved_images = op.save(weight.requires_grad() ? images : Tensor()),
         saved_filters = op.save(x.requires_grad() ? weight_to_save(weight, filters) : Tensor())](
            const Tensor& grad, const Node& node) {
          if (is_grad_enabled())
            return recorded_conv_gradients(node, kConvImages, grad, saved_images.get(), saved_filters.get(),
                                           geometry);
          const Tensor g = grad.contiguous(kChannelsLast);
          const auto gradient = [&](size_t input, const auto& kernel, const Tensor& other_factor) {
            Tensor out = empty(node.edges()[input].sizes, {factor_gradient_dtype(node, input, g), g.device()},
                               kChannelsLast);
            if (g.numel() == 0) return out.zero_();
            kernel(out, g, other_factor, geometry);
            return out;
          };
          Gradients grads(3);
          if (node.needs(0))
            grads[0] = gradient(0, kernels::conv_input_gradient, as_filters(saved_filters.get(), g.dtype()));
          if (node.needs(1)) grads[1] = gradient(1, kernels::conv_weight_gradient, saved_images.get());
          if (node.needs(2)) grads[2] = bias_gradient(g, g.size(1));
          return grads;
        });
  }
  return y;
}

Tensor conv(std::string_view name, int64_t rank, const Tensor& x, const Tensor& weight, const Tensor& bias,
            const ConvOptions& options) {
  Op op(name, {x, weight, bias},
        {{"stride", options.stride},
         {"padding", options.padding},
         {"dilation", options.dilation},
         {"groups", Scalar(options.groups)}});
  const ConvGeometry geometry = conv_geometry(op, rank, weight, options);
  const int64_t out_channels = weight.size(0);
  check_conv_bias(op, bias, weight, out_channels);

  return apply_to_images(op, x, rank, [&](const Tensor& images) {
    const Tensor filters = rank == 1 ? weight.unsqueeze(2) : weight;
    op.check(images.size(1) == weight.size(1) * options.groups,
             "the input {} has {} channels, but the weight {} takes {}", x.sizes(), images.size(1),
             weight.sizes(), weight.size(1) * options.groups);
    Dims sizes = {images.size(0), out_channels};
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t input = images.sizes()[2 + axis];
      const int64_t reach = (filters.sizes()[2 + axis] - 1) * geometry.dilation[axis] + 1;
      const int64_t padded = input + 2 * geometry.padding[axis];
      op.check(input > 0 && reach <= padded,
               "the kernel {} does not fit into the input {} with padding {} and dilation {}",
               weight.sizes().slice(2), x.sizes(), options.padding, options.dilation);
      sizes.push_back((padded - reach) / geometry.stride[axis] + 1);
    }
    return convolve(op, images, filters, bias, geometry, sizes);
  });
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  if (auto later = fusion::defer("conv1d", conv1d, x, weight, bias, options)) return *std::move(later);
  return conv("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  if (auto later = fusion::defer("conv2d", conv2d, x, weight, bias, options)) return *std::move(later);
  return conv("conv2d", 2, x, weight, bias, options);
}

}  // namespace ramet
