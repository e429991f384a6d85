#pragma once

#include <ramet/nn/child.h>

#include <span>

namespace ramet::nn {

/// If `modules` starts with `Linear` layers, each maybe followed by a `ReLU` or a `GELU`, passes `x` through
/// them as one op. Returns how many modules that took. Subclasses and layers with an adapter end the run.
size_t run_linear_layers(std::span<const Child<Module>> modules, Tensor& x);

}  // namespace ramet::nn
