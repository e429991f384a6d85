#pragma once

// Attention for all that cuDNN's refuses. It takes a fixed number of queries at a time against the keys that
// they see, so its memory is linear in the context and its products are cuBLASLt's. It repeats bit for bit.

#include <ramet/core/kernels/attention.h>

namespace ramet::cuda {

struct AttentionGradients {
  Tensor query, key, value;
};

void tiled_attention(const Tensor& out, const Tensor& log_sum_exp, const kernels::AttentionInputs& inputs);
void tiled_attention_backward(const AttentionGradients& grads, const Tensor& grad_out,
                              const Tensor& log_sum_exp, const kernels::AttentionInputs& inputs);

}  // namespace ramet::cuda
