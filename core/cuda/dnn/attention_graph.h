#pragma once

// cuDNN's flash attention. Its single attention operation has no causal mask, so these are the graphs of
// products, reductions and pointwise operations that its attention engines recognise.

#include <ramet/core/cuda/dnn/plan.h>

namespace ramet::cuda::dnn {

/// The shapes are [batch, heads, positions, head size]. The plan's arguments are q, k, v, out, and the
/// float32 logarithm of each row's softmax denominator, which is contiguous.
struct AttentionProblem {
  DType dtype;
  bool causal;
  uint32_t scale_bits;  // Of a float, which could be NaN and so would not do in a key.
  Shape q, k, v, out;

  auto operator<=>(const AttentionProblem&) const = default;
};

/// The arguments are those of `forward`, then the gradients of out, q, k and v.
struct AttentionGradientProblem {
  AttentionProblem forward;
  bool deterministic;
  Shape grad_out, grad_q, grad_k, grad_v;

  auto operator<=>(const AttentionGradientProblem&) const = default;
};

Request request_for(const AttentionProblem& problem);
Request request_for(const AttentionGradientProblem& problem);

}  // namespace ramet::cuda::dnn
