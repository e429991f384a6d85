// A transposed convolution is the input gradient of a convolution, so it runs on the same three kernels.

#include <ramet/core/ops.h>
#include <ramet/core/ops/conv_support.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/runtime/bf16_weight_cache.h>

namespace ramet {
namespace {

using kernels::ConvGeometry;

Tensor spread(Op& op, const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvGeometry& geometry,
              const Dims& sizes) {
  const DType dtype = product_dtype(op, x, weight);
  const Tensor images = x.detach().to(dtype).contiguous(kChannelsLast);
  const Tensor filters = as_filters(weight, dtype);
  Tensor y = empty(sizes, images.options(), kChannelsLast);
  if (y.numel() > 0) kernels::conv_input_gradient(y, images, filters, geometry);
  if (bias.defined()) y.add_(as_kernel_vector(bias, dtype).view({-1, 1, 1}));

  if (needs_grad(x, weight, bias)) {
    op.record_differentiable(
        y, {x, weight, bias},
        [geometry, saved_images = op.save(weight.requires_grad() ? images : Tensor()),
         saved_filters = op.save(x.requires_grad() ? weight_to_save(weight, filters) : Tensor())](
            const Tensor& grad, const Node& node) {
          if (is_grad_enabled())
            return recorded_conv_gradients(node, kConvOutput, grad, saved_images.get(), saved_filters.get(),
                                           geometry);
          const Tensor g = grad.contiguous(kChannelsLast);
          Gradients grads(3);
          for (const size_t factor : {0, 1}) {
            if (!node.needs(factor)) continue;
            const Tensor& out = grads[factor] =
                empty(node.edges()[factor].sizes, {factor_gradient_dtype(node, factor, g), g.device()},
                      kChannelsLast);
            if (g.numel() == 0) {
              out.zero_();
            } else if (factor == 0) {
              kernels::conv(out, g, as_filters(saved_filters.get(), g.dtype()), {}, geometry);
            } else {
              kernels::conv_weight_gradient(out, saved_images.get(), g, geometry);
            }
          }
          if (node.needs(2)) grads[2] = bias_gradient(g, g.size(1));
          return grads;
        });
  }
  return y;
}

Tensor conv_transpose(std::string_view name, int64_t rank, const Tensor& x, const Tensor& weight,
                      const Tensor& bias, const ConvTransposeOptions& options) {
  Op op(name, {x, weight, bias},
        {{"stride", options.stride},
         {"padding", options.padding},
         {"output_padding", options.output_padding},
         {"dilation", options.dilation},
         {"groups", Scalar(options.groups)}});
  const ConvGeometry geometry =
      conv_geometry(op, rank, weight, {options.stride, options.padding, options.dilation, options.groups});
  const std::array<int64_t, 2> extra = spatial_option(op, "output_padding", options.output_padding, rank, 0);
  const int64_t out_channels = weight.size(1) * options.groups;
  check_conv_bias(op, bias, weight, out_channels);

  return apply_to_images(op, x, rank, [&](const Tensor& images) {
    const Tensor filters = rank == 1 ? weight.unsqueeze(2) : weight;
    op.check(images.size(1) == weight.size(0), "the input {} has {} channels, but the weight {} takes {}",
             x.sizes(), images.size(1), weight.sizes(), weight.size(0));
    Dims sizes = {images.size(0), out_channels};
    for (size_t axis = 0; axis < 2; ++axis) {
      op.check(extra[axis] < std::max(geometry.stride[axis], geometry.dilation[axis]),
               "output_padding {} must be less than the stride {} or the dilation {}", options.output_padding,
               options.stride, options.dilation);
      const int64_t input = images.sizes()[2 + axis];
      const int64_t reach = (filters.sizes()[2 + axis] - 1) * geometry.dilation[axis] + 1;
      sizes.push_back((input - 1) * geometry.stride[axis] + reach - 2 * geometry.padding[axis] + extra[axis]);
      op.check(input > 0 && sizes.back() > 0,
               "the input {} with the kernel {} and padding {} leaves no output", x.sizes(),
               weight.sizes().slice(2), options.padding);
    }
    // The convolution of an output padded by a stride or more has further positions, which hold zeros here.
    const Dims further = {0, extra[1] / geometry.stride[1], 0, extra[0] / geometry.stride[0]};
    return spread(op, further == Dims::filled(4, 0) ? images : pad(images, further), filters, bias, geometry,
                  sizes);
  });
}

}  // namespace

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose1d", 1, x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose2d", 2, x, weight, bias, options);
}

}  // namespace ramet
