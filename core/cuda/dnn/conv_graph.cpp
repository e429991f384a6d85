#include <ramet/core/cuda/dnn/conv_graph.h>

namespace ramet::cuda::dnn {
namespace {

/// What cuDNN calls the parts of one pass.
struct OperationNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Attribute x, weight, y, settings, alpha, beta;
};

constexpr std::array<OperationNames, 3> kNames = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

/// cuDNN lists dimensions in the logical order, whatever the layout.
Shape channels_last(const Extents& sizes) {
  const auto [count, channels, height, width] = sizes;
  return {sizes, {height * width * channels, 1, width * channels, channels}};
}

int64_t count_of(const Extents& sizes) { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }

/// Enough for an engine that pads or rearranges its tensors, but not for the largest Fourier transforms. It
/// must not depend on the memory that is free, or neither would the engine.
int64_t workspace_limit(const ConvProblem& problem) {
  constexpr int64_t kAlwaysAllowed = int64_t{512} << 20;
  const int64_t elements = count_of(problem.x) + count_of(problem.weight) + count_of(problem.y);
  return kAlwaysAllowed + 4 * elements * element_size(problem.dtype);
}

}  // namespace

Request request_for(const ConvProblem& problem) {
  const bool wide = problem.dtype == kFloat64;
  Descriptor settings(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, wide ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2})
      .set_all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.stride)
      .set_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.padding)
      .set_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.padding)
      .set_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.dilation)
      .finalize();

  const OperationNames& names = kNames[static_cast<size_t>(problem.pass)];
  Graph graph;
  Descriptor operation(names.operation);
  operation.set(names.settings, settings);
  operation.set(names.x, graph.argument(problem.dtype, channels_last(problem.x)).descriptor);
  operation.set(names.weight, graph.argument(problem.dtype, channels_last(problem.weight)).descriptor);
  operation.set(names.y, graph.argument(problem.dtype, channels_last(problem.y)).descriptor);
  wide ? operation.set(names.alpha, 1.0).set(names.beta, 0.0)
       : operation.set(names.alpha, 1.0F).set(names.beta, 0.0F);
  graph.add(operation);
  return {.graph = std::move(graph),
          .tensor_cores = problem.dtype != kFloat32 || problem.tf32,
          .deterministic = problem.deterministic,
          .max_workspace_bytes = workspace_limit(problem)};
}

}  // namespace ramet::cuda::dnn
