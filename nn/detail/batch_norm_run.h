#pragma once

#include <ramet/core/ops/batch_norm.h>
#include <ramet/nn/child.h>
#include <ramet/nn/normalization.h>

#include <span>

namespace ramet::nn {

/// The layer's `forward`, and then `after`.
Tensor run_batch_norm(const BatchNorm& layer, const Tensor& x, const AfterBatchNorm& after);

/// If `modules` starts with a `BatchNorm`, a `ReLU` and maybe a `MaxPool2d`, passes `x` through them as one
/// op. Returns how many modules that took. Subclasses do not count.
size_t run_batch_norm_layers(std::span<const Child<Module>> modules, Tensor& x);

}  // namespace ramet::nn
