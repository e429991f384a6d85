#pragma once

// Attention's lengths, segments and window, which say without a mask what each query sees.

#include <ramet/core/op.h>
#include <ramet/core/ops/attention.h>

namespace ramet {

/// Checks their shapes and their values, for attention weights of the sizes `weights` on `device`.
void check_sequences(const Op& op, const AttentionOptions& options, const Dims& weights, Device device);

/// `attn_mask` with all that they hide, made by plain ops. It is undefined if nothing is hidden.
Tensor mask_of_sequences(const AttentionOptions& options, int64_t queries, int64_t keys, Device device);

}  // namespace ramet
