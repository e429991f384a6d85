#pragma once

#include <ramet/core/cuda/dnn/conv_graph.h>
#include <ramet/core/tensor.h>

namespace ramet::cuda {

/// Any convolution, straight from its definition, for those that cuDNN has no engine for. It repeats bit for
/// bit.
void direct_conv(const dnn::ConvProblem& problem, const Tensor& x, const Tensor& weight, const Tensor& y);

}  // namespace ramet::cuda
