#pragma once

// cuDNN's flash attention. Its single attention operation has no causal mask, so these are the graphs of
// products, reductions and pointwise operations that its attention engines recognise. They match by the order
// and the types of the operations, which are those that NVIDIA's cudnn-frontend gives them.

#include <ramet/core/cuda/dnn/plan.h>

namespace ramet::cuda::dnn {

/// All that decides on an attention graph, but for its shapes.
struct AttentionSettings {
  DType dtype;
  bool causal;
  uint32_t scale_bits;  // Of a float, which could be NaN and so would not do in a key.
  /// If not 0, a query sees only the keys that are fewer than this many positions from it.
  int64_t window = 0;
  /// Each batch entry has lengths of its own. What lies beyond them in the results is left undefined.
  bool has_lengths = false;
  double dropout_p = 0;

  auto operator<=>(const AttentionSettings&) const = default;
};

/// The shapes are [batch, heads, positions, head size]. The plan's arguments are:
/// - q, k, v and out;
/// - the float32 logarithm of each row's softmax denominator, which is contiguous;
/// - with lengths, the int32 numbers of queries and of keys;
/// - with dropout, an int64 seed and offset.
struct AttentionProblem {
  AttentionSettings settings;
  Shape q, k, v, out;

  auto operator<=>(const AttentionProblem&) const = default;
};

/// The arguments are those of `forward`, then the gradients of out, q, k and v.
struct AttentionGradientProblem {
  AttentionProblem forward;
  bool deterministic;
  int architecture;
  Shape grad_out, grad_q, grad_k, grad_v;

  auto operator<=>(const AttentionGradientProblem&) const = default;
};

Request request_for(const AttentionProblem& problem);
Request request_for(const AttentionGradientProblem& problem);

}  // namespace ramet::cuda::dnn
