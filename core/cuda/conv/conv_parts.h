#pragma once

#include <ramet/core/cuda/dnn/conv_graph.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/ops/factories.h>

#include <algorithm>

namespace ramet::cuda {

/// cuDNN's fast engines index with 32 bits.
inline constexpr int64_t kMaxConvElements = INT32_MAX;

/// How many samples to convolve at a time, in parts that are as equal as can be.
inline int64_t samples_per_part(const Dims& x, const Dims& y, int64_t most_elements = kMaxConvElements) {
  const int64_t samples = x[0];
  const int64_t fitting =
      std::max<int64_t>(most_elements / (std::max(x.product(), y.product()) / samples), 1);
  const int64_t parts = (samples + fitting - 1) / fitting;
  return (samples + parts - 1) / parts;
}

/// Calls `convolve(x, weight, y)` on `step` samples at a time. The parts of a weight's gradient are added in
/// order.
template <class Convolve>
void convolve_in_parts(dnn::ConvPass pass, const Tensor& x, const Tensor& weight, const Tensor& y,
                       int64_t step, const Convolve& convolve) {
  if (step >= x.size(0)) return convolve(x, weight, y);
  const bool sums = pass == dnn::ConvPass::WeightGradient;
  const Tensor total = sums ? zeros_like(weight, kernels::compute_dtype(weight.dtype())) : Tensor();
  for (int64_t first = 0; first < x.size(0); first += step) {
    convolve(x.detach().slice(0, first, first + step), weight, y.detach().slice(0, first, first + step));
    if (sums) total.add_(weight);
  }
  if (sums) weight.copy_(total);
}

}  // namespace ramet::cuda
