#pragma once

#include <ramet/core/kernels/attention.h>

namespace ramet::cpu {

/// `kernels::attention` where each sequence has one query, as in generating text. False, with nothing done,
/// for other inputs, with dropout, and in float64.
bool attend_single_queries(const Tensor& out, const Tensor& log_sum_exp,
                           const kernels::AttentionInputs& inputs);

}  // namespace ramet::cpu
