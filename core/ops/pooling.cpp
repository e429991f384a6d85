#include <ramet/core/autograd/second_order.h>
#include <ramet/core/fusion/defer.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/pooling.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/ops/spatial.h>

namespace ramet {
namespace {

using kernels::PoolAxis;
using kernels::PoolGeometry;

enum class Pool : uint8_t { Max, Average };

/// `axis_for(0 or 1, input size)` describes the windows along the height or the width.
template <class AxisFor>
PoolGeometry geometry_of(const Op& op, const Tensor& input, const Tensor& images, const AxisFor& axis_for) {
  op.check(images.size(2) > 0 && images.size(3) > 0, "the input {} has nothing to pool", input.sizes());
  return {axis_for(0, images.size(2)), axis_for(1, images.size(3))};
}

template <class AxisFor>
Tensor pool(Op& op, Pool kind, int64_t rank, const Tensor& input, const AxisFor& axis_for) {
  return apply_to_images(op, input, rank, [&](const Tensor& x) {
    const PoolGeometry geometry = geometry_of(op, input, x, axis_for);
    const Tensor images = x.detach().contiguous(kChannelsLast);
    Tensor y = empty_pooled(images, geometry);
    Tensor winners;
    if (kind == Pool::Max) {
      if (needs_grad(x)) winners = empty_winners(y, geometry);
      kernels::max_pool(y, winners, images, geometry);
    } else {
      kernels::avg_pool(y, images, geometry);
    }
    if (needs_grad(x)) {
      op.record_differentiable(
          y, {x}, [geometry, saved = op.save(winners)](const Tensor& grad, const Node& node) {
            return Gradients{unpool(node.name(), grad, node.edges()[0].sizes, saved.get(), geometry)};
          });
    }
    return y;
  });
}

struct WindowOptions {
  WindowOptions(const Dims& size, const MaxPoolOptions& options)
      : kernel_size(size),
        stride(options.stride.empty() ? size : options.stride),
        padding(options.padding),
        dilation(options.dilation),
        ceil_mode(options.ceil_mode) {}
  WindowOptions(const Dims& size, const AvgPoolOptions& options)
      : WindowOptions(size, MaxPoolOptions{options.stride, options.padding, 1, options.ceil_mode}) {
    count_include_pad = options.count_include_pad;
  }

  Dims kernel_size;
  Dims stride;
  Dims padding;
  Dims dilation;
  bool ceil_mode;
  bool count_include_pad = false;
};

/// An `AxisFor`, which refers to the arguments.
auto sliding_windows(const Op& op, int64_t rank, const Tensor& x, const WindowOptions& options) {
  const auto kernel = spatial_option(op, "kernel_size", options.kernel_size, rank, 1);
  const auto stride = spatial_option(op, "stride", options.stride, rank, 1);
  const auto padding = spatial_option(op, "padding", options.padding, rank, 0);
  const auto dilation = spatial_option(op, "dilation", options.dilation, rank, 1);
  return [=, &op, &x, &options](size_t i, int64_t input) {
    op.check(padding[i] <= kernel[i] / 2, "the padding {} is more than half of the kernel {}",
             options.padding, options.kernel_size);
    const int64_t slack = input + 2 * padding[i] - ((kernel[i] - 1) * dilation[i] + 1) +
                          (options.ceil_mode ? stride[i] - 1 : 0);
    op.check(slack >= 0, "the kernel {} does not fit into the input {} with padding {}", options.kernel_size,
             x.sizes(), options.padding);
    int64_t output = slack / stride[i] + 1;
    if ((output - 1) * stride[i] >= input + padding[i]) --output;  // No window starts in the right padding.
    return PoolAxis{input, output, kernel[i], stride[i], padding[i], dilation[i], options.count_include_pad};
  };
}

Tensor sliding_pool(std::string_view name, Pool kind, int64_t rank, const Tensor& x,
                    const WindowOptions& options) {
  Op op(name, {x},
        {{"kernel_size", options.kernel_size},
         {"stride", options.stride},
         {"padding", options.padding},
         {"dilation", options.dilation},
         {"ceil_mode", Scalar(options.ceil_mode)},
         {"count_include_pad", Scalar(options.count_include_pad)}});
  return pool(op, kind, rank, x, sliding_windows(op, rank, x, options));
}

Tensor adaptive_pool(std::string_view name, Pool kind, int64_t rank, const Tensor& x,
                     const Dims& output_size) {
  Op op(name, {x}, {{"output_size", output_size}});
  const auto output = spatial_option(op, "output_size", output_size, rank, 1);
  return pool(op, kind, rank, x,
              [&](size_t i, int64_t input) { return PoolAxis{.input = input, .output = output[i]}; });
}

int64_t most_taps(const PoolAxis& axis) {
  return axis.kernel > 0 ? axis.kernel : axis.input / axis.output + 2;
}

/// One field of each window along an axis.
Tensor of_windows(const PoolAxis& axis, int64_t kernels::PoolWindow::* field, Device device) {
  std::vector<int64_t> values(static_cast<size_t>(axis.output));
  for (int64_t i = 0; i < axis.output; ++i) values[i] = axis.window(i).*field;
  return tensor(values, device);
}

/// The elements of `images` at the places where other images had their maxima.
Tensor at_winners(const Tensor& images, const Tensor& winners, const PoolGeometry& geometry) {
  using kernels::PoolWindow;
  const auto& [height, width] = geometry;
  const Device device = images.device();
  const Tensor taps_in_row = of_windows(width, &PoolWindow::count, device);
  const Tensor divisor = maximum(taps_in_row, 1);
  const Tensor tap = winners.to(kInt64);
  const Tensor row = of_windows(height, &PoolWindow::first, device).unsqueeze(1) +
                     floor_divide(tap, divisor) * height.dilation;
  const Tensor column = of_windows(width, &PoolWindow::first, device) + tap % divisor * width.dilation;
  // A dilated window may lie wholly in the padding.
  const Tensor is_empty = of_windows(height, &PoolWindow::count, device).unsqueeze(1) * taps_in_row == 0;
  const Tensor places = masked_fill(row * width.input + column, is_empty, 0);
  return masked_fill(gather(images.flatten(2), 2, places.flatten(2)).reshape(winners.sizes()), is_empty, 0);
}

}  // namespace

Tensor unpool(std::string_view op, const Tensor& grad, const Dims& sizes, const Tensor& winners,
              const PoolGeometry& geometry) {
  const auto spread = [=](const Tensor& pooled) {
    Tensor images = empty(sizes, pooled.options(), kChannelsLast);
    kernels::pool_backward(images, pooled.contiguous(kChannelsLast), winners, geometry);
    return images;
  };
  if (!needs_grad(grad)) return spread(grad);
  return autograd::apply_linear_map(op, grad, spread, [=](const Tensor& images) {
    if (winners.defined()) return at_winners(images, winners, geometry);
    Tensor pooled = empty_pooled(images, geometry);
    kernels::avg_pool(pooled, images.contiguous(kChannelsLast), geometry);
    return pooled;
  });
}

PoolGeometry max_pool2d_geometry(const Tensor& images, const Dims& kernel_size,
                                 const MaxPoolOptions& options) {
  const Op op("max_pool2d", {images});
  return geometry_of(op, images, images, sliding_windows(op, 2, images, {kernel_size, options}));
}

Tensor empty_pooled(const Tensor& images, const PoolGeometry& geometry) {
  return empty({images.size(0), images.size(1), geometry.height.output, geometry.width.output},
               images.options(), kChannelsLast);
}

Tensor empty_winners(const Tensor& pooled, const PoolGeometry& geometry) {
  const bool bytes_do = most_taps(geometry.height) * most_taps(geometry.width) <= 256;
  const DType dtype = bytes_do ? kUInt8 : kernels::compute_dtype(pooled.dtype());
  return empty(pooled.sizes(), {dtype, pooled.device()}, kChannelsLast);
}

Tensor max_pool1d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  return sliding_pool("max_pool1d", Pool::Max, 1, x, {kernel_size, options});
}
Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  if (auto later = fusion::defer("max_pool2d", max_pool2d, x, kernel_size, options)) return *std::move(later);
  return sliding_pool("max_pool2d", Pool::Max, 2, x, {kernel_size, options});
}
Tensor avg_pool1d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) {
  return sliding_pool("avg_pool1d", Pool::Average, 1, x, {kernel_size, options});
}
Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) {
  if (auto later = fusion::defer("avg_pool2d", avg_pool2d, x, kernel_size, options)) return *std::move(later);
  return sliding_pool("avg_pool2d", Pool::Average, 2, x, {kernel_size, options});
}
Tensor adaptive_avg_pool1d(const Tensor& x, const Dims& output_size) {
  return adaptive_pool("adaptive_avg_pool1d", Pool::Average, 1, x, output_size);
}
Tensor adaptive_avg_pool2d(const Tensor& x, const Dims& output_size) {
  if (auto later = fusion::defer("adaptive_avg_pool2d", adaptive_avg_pool2d, x, output_size))
    return *std::move(later);
  return adaptive_pool("adaptive_avg_pool2d", Pool::Average, 2, x, output_size);
}
Tensor adaptive_max_pool1d(const Tensor& x, const Dims& output_size) {
  return adaptive_pool("adaptive_max_pool1d", Pool::Max, 1, x, output_size);
}
Tensor adaptive_max_pool2d(const Tensor& x, const Dims& output_size) {
  return adaptive_pool("adaptive_max_pool2d", Pool::Max, 2, x, output_size);
}

}  // namespace ramet
