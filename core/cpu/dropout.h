#pragma once

#include <ramet/core/kernels/random.h>

namespace ramet::cpu {

/// What dropout multiplies `count` elements by, from the draw number `first` of `key` on: 0 or 1 / (1 - p).
void dropout_factors(float* factors, int64_t count, uint64_t key, uint64_t first, double p);
void dropout_factors(double* factors, int64_t count, uint64_t key, uint64_t first, double p);

}  // namespace ramet::cpu
