#pragma once

#include <ramet/core/cuda.h>
#include <ramet/core/runtime/warning.h>

#include "cuda/references.h"
#include "support/attention.h"

namespace ramet::testing {

/// Compares the op on a GPU with float64 on the CPU.
inline void expect_attention_as_on_cpu(const Dims& query, int64_t key_heads, int64_t keys,
                                       const AttentionOptions& options, DType dtype = kBFloat16,
                                       Device gpu = kGpu) {
  const AttentionOperands x = random_operands(query, key_heads, keys, dtype);
  EXPECT_CLOSE(attend(x.to(gpu, dtype), options), attend(x.to(kCPU, kFloat64), options),
               2 * tolerance_of(dtype))
      << dtype << " " << query << " with " << keys << " keys";
}

/// With the identity for values, the output shows which weights were dropped. Returns that mask, after
/// checking that backward used it too.
inline Tensor checked_dropout_mask(const Dims& query, const AttentionOptions& options) {
  const int64_t keys = query[3];
  AttentionOperands x = random_operands(query, query[1], keys, kBFloat16);
  x.value = eye(keys, kBFloat16).expand({query[0], query[1], keys, keys}).contiguous();
  const Tensor found = exact(attend(x.to(kGpu, kBFloat16), options));
  Tensor kept = found.slice(0, 0, query.product()).view(query) != 0;

  const AttentionOperands wide = x.to(kCPU, kFloat64);
  for (const Tensor& leaf : {wide.query, wide.key, wide.value}) leaf.set_requires_grad();
  AttentionOptions undropped = options;
  undropped.dropout_p = 0;
  const Tensor weights = scaled_dot_product_attention(wide.query, wide.key, wide.value.detach(), undropped);
  const Tensor out = matmul(weights * kept / (1 - options.dropout_p), wide.value);
  out.backward(wide.grad_out);
  EXPECT_CLOSE(found,
               cat({out.detach().flatten(), wide.query.grad().flatten(), wide.key.grad().flatten(),
                    wide.value.grad().flatten()}),
               2 * tolerance_of(kBFloat16));
  return kept;
}

}  // namespace ramet::testing
