#pragma once

// Runs the attention op forward and backward, so that two ways to do it can be compared as a whole.

#include <ramet/core/random.h>

#include "support/assertions.h"

namespace ramet::testing {

struct AttentionOperands {
  Tensor query, key, value, grad_out;

  AttentionOperands to(Device device, DType dtype) const {
    return {query.to(device, dtype), key.to(device, dtype), value.to(device, dtype),
            grad_out.to(device, dtype)};
  }
};

/// They lie in memory as a projection leaves them, by position and then by head.
inline AttentionOperands random_operands(const Dims& query, int64_t key_heads, int64_t keys, DType dtype) {
  const auto draw = [&](int64_t heads, int64_t positions) {
    return randn({query[0], positions, heads, query[3]}).to(dtype).transpose(1, 2);
  };
  return {draw(query[1], query[2]), draw(key_heads, keys), draw(key_heads, keys), draw(query[1], query[2])};
}

/// The output and the three gradients, in one row. Every call draws the same dropout masks.
inline Tensor attend(const AttentionOperands& x, AttentionOptions options) {
  for (Tensor* part :
       {&options.attn_mask, &options.query_lengths, &options.key_lengths, &options.segment_offsets}) {
    if (part->defined()) *part = part->to(x.query.device());
  }
  const Tensor query = x.query.detach().set_requires_grad();
  const Tensor key = x.key.detach().set_requires_grad();
  const Tensor value = x.value.detach().set_requires_grad();
  const KeyedRandomGuard same_masks({.seed = 1});
  const Tensor out = scaled_dot_product_attention(query, key, value, options);
  out.backward(x.grad_out);
  return cat({out.detach().flatten(), query.grad().flatten(), key.grad().flatten(), value.grad().flatten()});
}

}  // namespace ramet::testing
