#pragma once

// Runs the kernels that rest on NVIDIA's libraries, and compares them with float64 on the CPU.

#include <ramet/core/kernels/attention.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/kernels/matmul.h>
#include <ramet/core/kernels/products.h>

#include <limits>

#include "support/assertions.h"

namespace ramet::testing {

inline const Device kGpu("cuda:0");
inline const std::array kRealTypes = {kFloat32, kBFloat16, kFloat16, kFloat64};

/// For results of about 1. That of float32 is too tight for TF32.
inline double tolerance_of(DType dtype) {
  if (element_size(dtype) == 2) return dtype == kBFloat16 ? 3e-2 : 4e-3;
  return dtype == kFloat32 ? 2e-5 : 1e-12;
}

inline Tensor random_on_gpu(const Dims& sizes, DType dtype, double scale = 1) {
  return (randn(sizes, kFloat64) * scale).to(dtype).to(kGpu);
}

inline Tensor exact(const Tensor& tensor) { return tensor.defined() ? tensor.to(kCPU).to(kFloat64) : tensor; }

struct ConvCase {
  Dims x, weight;
  kernels::ConvGeometry geometry;
};

/// Checks the three kernels of a convolution, and calls `before` ahead of each.
inline void check_conv(const ConvCase& conv, DType dtype, const std::function<void()>& before = [] {}) {
  const kernels::ConvGeometry& g = conv.geometry;
  const Tensor x = random_on_gpu(conv.x, dtype).contiguous(MemoryFormat::ChannelsLast);
  const Tensor weight = random_on_gpu(conv.weight, dtype, 0.2).contiguous(MemoryFormat::ChannelsLast);
  const Tensor bias = random_on_gpu({conv.weight[0]}, kernels::compute_dtype(dtype));
  const Tensor exact_x = exact(x).set_requires_grad();
  const Tensor exact_weight = exact(weight).set_requires_grad();
  const Tensor expected = conv2d(
      exact_x, exact_weight, exact(bias),
      {{g.stride[0], g.stride[1]}, {g.padding[0], g.padding[1]}, {g.dilation[0], g.dilation[1]}, g.groups});
  const Tensor grad_y = random_on_gpu(expected.sizes(), dtype, 0.2).contiguous(MemoryFormat::ChannelsLast);
  expected.backward(exact(grad_y));

  const Tensor y = empty_like(grad_y);
  const Tensor grad_x = empty_like(x);
  const Tensor grad_weight = empty_like(weight, kernels::compute_dtype(dtype));
  before();
  kernels::conv(y, x, weight, bias, g);
  before();
  kernels::conv_input_gradient(grad_x, grad_y, weight, g);
  before();
  kernels::conv_weight_gradient(grad_weight, grad_y, x, g);
  EXPECT_CLOSE(y, expected, tolerance_of(dtype));
  EXPECT_CLOSE(grad_x, exact_x.grad(), tolerance_of(dtype));
  EXPECT_CLOSE(grad_weight, exact_weight.grad(), tolerance_of(dtype));
}

inline const std::vector<ConvCase> kConvCases = {
    {{2, 1, 8, 8}, {8, 1, 3, 3}, {{1, 1}, {1, 1}, {1, 1}, 1}},
    {{2, 8, 7, 5}, {16, 8, 1, 1}, {{2, 2}, {0, 0}, {1, 1}, 1}},
    {{3, 6, 9, 8}, {4, 3, 3, 2}, {{2, 1}, {2, 0}, {2, 3}, 2}},
    {{1, 5, 1, 11}, {10, 1, 1, 4}, {{1, 3}, {0, 5}, {1, 1}, 5}},
};

/// [batch, heads, positions, size], as a view of a wider projection.
inline Tensor random_heads(const Dims& sizes, DType dtype) {
  return random_on_gpu({sizes[0], sizes[2], 2, sizes[1], sizes[3]}, dtype).select(2, 1).transpose(1, 2);
}

inline kernels::AttentionInputs random_attention(DType dtype, const Dims& query, const Dims& key,
                                                 int64_t value_size, bool causal) {
  return {.query = random_heads(query, dtype),
          .key = random_heads(key, dtype),
          .value = random_heads({key[0], key[1], key[2], value_size}, dtype),
          .bias = {},
          .scale = 0.3,
          .causal = causal};
}

/// By the definition, with every score in memory.
inline void check_attention(const kernels::AttentionInputs& inputs) {
  constexpr double kNever = -std::numeric_limits<double>::infinity();
  const Dims& sizes = inputs.query.sizes();
  const int64_t keys = inputs.key.size(2);
  const Tensor query = exact(inputs.query).set_requires_grad();
  const Tensor key = exact(inputs.key).set_requires_grad();
  const Tensor value = exact(inputs.value).set_requires_grad();
  const Tensor key_head = floor_divide(arange(sizes[1]), sizes[1] / key.size(1));
  Tensor scores = matmul(query, key.index_select(1, key_head).transpose(2, 3)) * inputs.scale;
  if (inputs.bias.defined()) scores = scores + exact(inputs.bias);
  if (inputs.causal)
    scores = scores.masked_fill(arange(keys) > arange(sizes[2]).unsqueeze(1) + inputs.causal_offset, kNever);
  const Tensor totals = scores.exp().sum({3}, /*keepdim=*/true);
  const Tensor kept = empty(scores.sizes(), kFloat64);
  kernels::dropout(kept, ones_like(kept), inputs.stream, inputs.dropout_p, {});
  const Tensor expected = matmul(scores.exp() / totals.clamp(1e-100) * kept, value.index_select(1, key_head));

  const DType dtype = inputs.query.dtype();
  const Tensor grad_out = random_heads(expected.sizes(), dtype);
  expected.backward(exact(grad_out));
  const Tensor out = empty_like(grad_out);
  const Tensor log_sum_exp = empty(sizes.slice(0, 3), {kernels::compute_dtype(dtype), kGpu});
  const std::array grads = {empty_like(inputs.query), empty_like(inputs.key), empty_like(inputs.value)};
  kernels::attention(out, log_sum_exp, inputs);
  kernels::attention_backward(grads[0], grads[1], grads[2], grad_out, out, log_sum_exp, inputs);
  EXPECT_CLOSE(out, expected, tolerance_of(dtype));
  EXPECT_CLOSE(exact(log_sum_exp).exp(), totals.squeeze(3), tolerance_of(dtype));
  EXPECT_CLOSE(grads[0], query.grad(), tolerance_of(dtype));
  EXPECT_CLOSE(grads[1], key.grad(), tolerance_of(dtype));
  EXPECT_CLOSE(grads[2], value.grad(), tolerance_of(dtype));
}

}  // namespace ramet::testing
