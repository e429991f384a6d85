#include <ramet/core/cuda/conv/direct_conv.h>
#include <ramet/core/kernels/convert.h>
#include <ramet/core/visit_dtype.h>

#include <ramet/core/cuda/launch.cuh>

namespace ramet::cuda {
namespace {

using kernels::convert;

/// The height or the width.
struct Axis {
  int64_t inputs, taps, outputs, stride, padding, dilation;

  /// The input position under `tap` for `output`; -1 in the padding.
  __device__ int64_t input_of(int64_t output, int64_t tap) const {
    const int64_t input = output * stride - padding + tap * dilation;
    return input >= 0 && input < inputs ? input : -1;
  }
  /// The output position that has `input` under `tap`; -1 if none has.
  __device__ int64_t output_of(int64_t input, int64_t tap) const {
    const int64_t reach = input + padding - tap * dilation;
    return reach >= 0 && reach % stride == 0 && reach / stride < outputs ? reach / stride : -1;
  }
};

/// A place in a channels-last tensor.
struct Place {
  int64_t outer, row, column, channel;
};

__device__ Place place_of(int64_t item, int64_t rows, int64_t columns, int64_t channels) {
  const int64_t pixel = item / channels;
  return {pixel / columns / rows, pixel / columns % rows, pixel % columns, item % channels};
}

template <class T>
struct Convolution {
  using Sum = ComputeType<T>;

  T* x;
  T* weight;
  T* y;
  int64_t images, groups, group_inputs, group_outputs;
  Axis height, width;

  __device__ int64_t in_channels() const { return groups * group_inputs; }
  __device__ int64_t out_channels() const { return groups * group_outputs; }

  __device__ Sum x_at(int64_t image, int64_t row, int64_t column, int64_t channel) const {
    return convert<Sum>(x[((image * height.inputs + row) * width.inputs + column) * in_channels() + channel]);
  }
  __device__ Sum weight_at(int64_t filter, int64_t row, int64_t column, int64_t channel) const {
    return convert<Sum>(
        weight[((filter * height.taps + row) * width.taps + column) * group_inputs + channel]);
  }
  __device__ Sum y_at(int64_t image, int64_t row, int64_t column, int64_t channel) const {
    return convert<Sum>(
        y[((image * height.outputs + row) * width.outputs + column) * out_channels() + channel]);
  }
};

// In each kernel, a thread computes whole elements of the result.

template <class T>
__global__ void outputs(Convolution<T> conv, int64_t count) {
  for_each_item(count, [&](int64_t item) {
    const Place at = place_of(item, conv.height.outputs, conv.width.outputs, conv.out_channels());
    const int64_t first = at.channel / conv.group_outputs * conv.group_inputs;
    ComputeType<T> sum = 0;
    for (int64_t i = 0; i < conv.height.taps; ++i) {
      for (int64_t j = 0; j < conv.width.taps; ++j) {
        const int64_t row = conv.height.input_of(at.row, i);
        const int64_t column = conv.width.input_of(at.column, j);
        if (row < 0 || column < 0) continue;
        for (int64_t c = 0; c < conv.group_inputs; ++c)
          sum += conv.x_at(at.outer, row, column, first + c) * conv.weight_at(at.channel, i, j, c);
      }
    }
    conv.y[item] = convert<T>(sum);
  });
}

template <class T>
__global__ void input_gradients(Convolution<T> conv, int64_t count) {
  for_each_item(count, [&](int64_t item) {
    const Place at = place_of(item, conv.height.inputs, conv.width.inputs, conv.in_channels());
    const int64_t first = at.channel / conv.group_inputs * conv.group_outputs;
    const int64_t channel = at.channel % conv.group_inputs;
    ComputeType<T> sum = 0;
    for (int64_t i = 0; i < conv.height.taps; ++i) {
      for (int64_t j = 0; j < conv.width.taps; ++j) {
        const int64_t row = conv.height.output_of(at.row, i);
        const int64_t column = conv.width.output_of(at.column, j);
        if (row < 0 || column < 0) continue;
        for (int64_t filter = first; filter < first + conv.group_outputs; ++filter)
          sum += conv.y_at(at.outer, row, column, filter) * conv.weight_at(filter, i, j, channel);
      }
    }
    conv.x[item] = convert<T>(sum);
  });
}

template <class T>
__global__ void weight_gradients(Convolution<T> conv, int64_t count) {
  for_each_item(count, [&](int64_t item) {
    const Place at = place_of(item, conv.height.taps, conv.width.taps, conv.group_inputs);
    const int64_t channel = at.outer / conv.group_outputs * conv.group_inputs + at.channel;
    ComputeType<T> total = 0;
    for (int64_t image = 0; image < conv.images; ++image) {
      ComputeType<T> sum = 0;  // One sum over the whole batch would lose its small terms.
      for (int64_t i = 0; i < conv.height.outputs; ++i) {
        for (int64_t j = 0; j < conv.width.outputs; ++j) {
          const int64_t row = conv.height.input_of(i, at.row);
          const int64_t column = conv.width.input_of(j, at.column);
          if (row >= 0 && column >= 0)
            sum += conv.y_at(image, i, j, at.outer) * conv.x_at(image, row, column, channel);
        }
      }
      total += sum;
    }
    conv.weight[item] = convert<T>(total);
  });
}

Axis axis_of(const dnn::ConvProblem& problem, size_t axis) {
  return {problem.x[2 + axis],  problem.weight[2 + axis], problem.y[2 + axis],
          problem.stride[axis], problem.padding[axis],    problem.dilation[axis]};
}

}  // namespace

void direct_conv(const dnn::ConvProblem& problem, const Tensor& x, const Tensor& weight, const Tensor& y) {
  Queue& queue = Queue::of(x.device());
  const int64_t groups = x.size(1) / weight.size(1);
  visit_floating(problem.dtype, [&]<class T> {
    const Convolution<T> conv{.x = queue.use<T>(x),
                              .weight = queue.use<T>(weight),
                              .y = queue.use<T>(y),
                              .images = x.size(0),
                              .groups = groups,
                              .group_inputs = weight.size(1),
                              .group_outputs = weight.size(0) / groups,
                              .height = axis_of(problem, 0),
                              .width = axis_of(problem, 1)};
    const auto compute = [&](void (*kernel)(Convolution<T>, int64_t), const Tensor& result) {
      launch(queue, kernel, {blocks_for(queue, result.numel())}, conv, result.numel());
    };
    switch (problem.pass) {
      case dnn::ConvPass::Output: return compute(outputs<T>, y);
      case dnn::ConvPass::InputGradient: return compute(input_gradients<T>, x);
      case dnn::ConvPass::WeightGradient: return compute(weight_gradients<T>, weight);
    }
  });
}

}  // namespace ramet::cuda
