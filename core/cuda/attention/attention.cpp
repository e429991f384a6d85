// Attention: cuDNN's where it applies, and otherwise tiles of our own. Both keep the same `log_sum_exp`, so
// either can follow the other's forward pass.

#include <ramet/core/cuda/attention/flash_attention.h>

namespace ramet::cuda {
namespace {

using kernels::AttentionInputs;

/// Flash attention has only 16 bits, and saves nothing on a single query.
bool gains_from_flash(const AttentionInputs& inputs) {
  return element_size(inputs.query.dtype()) == 2 && inputs.query.size(2) > 1;
}

void attention(const Tensor& out, const Tensor& log_sum_exp, const AttentionInputs& inputs) {
  if (!gains_from_flash(inputs) || !try_flash_attention(out, log_sum_exp, inputs))
    tiled_attention(out, log_sum_exp, inputs);
}

void attention_backward(const Tensor& grad_query, const Tensor& grad_key, const Tensor& grad_value,
                        const Tensor& grad_out, const Tensor& out, const Tensor& log_sum_exp,
                        const AttentionInputs& inputs) {
  const AttentionGradients grads{grad_query, grad_key, grad_value};
  if (!gains_from_flash(inputs) || !try_flash_attention_backward(grads, grad_out, out, log_sum_exp, inputs))
    tiled_attention_backward(grads, grad_out, log_sum_exp, inputs);
}

RAMET_REGISTER_KERNEL(attention, CUDA, attention);
RAMET_REGISTER_KERNEL(attention_backward, CUDA, attention_backward);

}  // namespace
}  // namespace ramet::cuda
