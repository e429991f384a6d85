#pragma once

#include <ramet/models/llama.h>

namespace ramet::models {

/// `nn::rotary_frequencies`, slowed as `scaling` says.
Tensor scaled_frequencies(int64_t head_dim, double theta, const RopeScaling& scaling,
                          const TensorOptions& options);

/// What multiplies the queries and the keys that turn at those frequencies.
double attention_factor(const RopeScaling& scaling);

}  // namespace ramet::models
