#include <ramet/core/cpu/conv/direct_conv.h>
#include <ramet/core/cpu/matmul/matmul.h>
#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/tensor_making.h>

namespace ramet::cpu {
namespace {

using kernels::ConvGeometry;

/// A view of the pixels that the stride lands on.
Tensor picked(const Tensor& images, const ConvGeometry& geometry) {
  const auto [down, across] = geometry.stride;
  const int64_t channels = images.size(1);
  const int64_t row_size = images.size(3) * channels;
  return alias(images,
               {images.size(0), channels, ceil_div(images.size(2), down), ceil_div(images.size(3), across)},
               {images.size(2) * row_size, 1, down * row_size, across * channels}, images.storage_offset());
}

/// [pixels, channels], which is a copy if the pixels have gaps between them.
Tensor as_matrix(const Tensor& images) {
  const Tensor dense = images.contiguous(MemoryFormat::ChannelsLast);
  const int64_t channels = dense.size(1);
  return alias(dense, {dense.numel() / channels, channels}, {channels, 1}, dense.storage_offset());
}

void multiply(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias = {}) {
  packed_matmul({out, a, b, bias}, Epilogue(out));
}

}  // namespace

bool is_pointwise(const Tensor& weight, const ConvGeometry& geometry) {
  return weight.size(2) * weight.size(3) == 1 && geometry.groups == 1 &&
         geometry.padding[0] + geometry.padding[1] == 0;
}

void pointwise_conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                    const ConvGeometry& geometry) {
  multiply(as_matrix(y), as_matrix(picked(x, geometry)), as_matrix(weight).t(), bias);
}

void pointwise_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                              const ConvGeometry& geometry) {
  const Tensor reached = picked(grad_x, geometry);
  const bool skips = reached.numel() < grad_x.numel();
  const Tensor dense = skips ? empty(reached.sizes(), reached.options(), MemoryFormat::ChannelsLast) : grad_x;
  multiply(as_matrix(dense), as_matrix(grad_y), as_matrix(weight));
  if (!skips) return;
  grad_x.zero_();
  reached.copy_(dense);
}

void pointwise_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                               const ConvGeometry& geometry) {
  multiply(as_matrix(grad_weight), as_matrix(grad_y).t(), as_matrix(picked(x, geometry)));
}

}  // namespace ramet::cpu
