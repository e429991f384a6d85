#pragma once

// Attention through cuDNN. Where it cannot be, these warn with the reason and return false.

#include <ramet/core/cuda/attention/tiled_attention.h>

namespace ramet::cuda {

bool try_flash_attention(const Tensor& out, const Tensor& log_sum_exp,
                         const kernels::AttentionInputs& inputs);
/// If it returns false, the gradients may have been written in part.
bool try_flash_attention_backward(const AttentionGradients& grads, const Tensor& grad_out, const Tensor& out,
                                  const Tensor& log_sum_exp, const kernels::AttentionInputs& inputs);

}  // namespace ramet::cuda
