#pragma once

#include <ramet/core/cuda/dnn/plan.h>

namespace ramet::cuda::dnn {

/// Which of a convolution's three tensors is computed from the other two.
enum class ConvPass : uint8_t { Output, InputGradient, WeightGradient };

/// The plan's arguments are x, the weight and y, or their gradients. All are channels-last and have `dtype`.
/// cuDNN works out the groups from the channels of x and of the weight.
struct ConvProblem {
  ConvPass pass;
  DType dtype;
  bool deterministic;
  Extents x;
  Extents weight;
  Extents y;
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> padding;
  std::array<int64_t, 2> dilation;
  bool tf32 = false;

  auto operator<=>(const ConvProblem&) const = default;
};

Request request_for(const ConvProblem& problem);

}  // namespace ramet::cuda::dnn
