#pragma once

// What convolutions and transposed convolutions share.

#include <ramet/core/kernels/products.h>
#include <ramet/core/ops/layers.h>
#include <ramet/core/ops/spatial.h>
#include <ramet/core/runtime/bf16_weight_cache.h>

namespace ramet {

/// Also checks that `weight` has `rank` spatial dimensions, and that the groups divide its first one.
inline kernels::ConvGeometry conv_geometry(const Op& op, int64_t rank, const Tensor& weight,
                                           const ConvOptions& options) {
  op.check(weight.dim() == rank + 2 && weight.numel() > 0,
           "the weight must have {} dimensions, none of them empty, but has sizes {}", rank + 2,
           weight.sizes());
  op.check(options.groups > 0 && weight.size(0) % options.groups == 0,
           "{} groups do not divide the {} channels of the weight {}", options.groups, weight.size(0),
           weight.sizes());
  return {.stride = spatial_option(op, "stride", options.stride, rank, 1),
          .padding = spatial_option(op, "padding", options.padding, rank, 0),
          .dilation = spatial_option(op, "dilation", options.dilation, rank, 1),
          .groups = options.groups};
}

/// `weight` as the kernels take it.
inline Tensor as_filters(const Tensor& weight, DType dtype) {
  return Bf16WeightCache::convert(weight, dtype).contiguous(kChannelsLast);
}

enum ConvRole : uint8_t { kConvOutput, kConvImages, kConvFilters };
using ConvOperands = std::array<Tensor, 3>;

/// From the other two operands: the convolution, or the gradient of its images or of its filters. It is
/// differentiable to any order.
Tensor conv_derivative(std::string_view name, ConvRole role, const Dims& sizes, const ConvOperands& operands,
                       const kernels::ConvGeometry& geometry);

/// The backward under `create_graph`, for a node whose inputs are `input`, `filters` and a bias. The input of
/// a transposed convolution has the role of the output.
Gradients recorded_conv_gradients(const Node& node, ConvRole input_role, const Tensor& grad,
                                  const Tensor& input, const Tensor& filters,
                                  const kernels::ConvGeometry& geometry);

inline void check_conv_bias(const Op& op, const Tensor& bias, const Tensor& weight, int64_t out_channels) {
  if (!bias.defined()) return;
  op.check(bias.sizes() == Dims{out_channels},
           "the bias has sizes {}, but the weight {} has {} output channels", bias.sizes(), weight.sizes(),
           out_channels);
}

}  // namespace ramet
