// Convolution and pooling over three dimensions, made of the ops over two. A channels-last volume is a batch
// of its planes without a copy, and so is the reverse.

#include <ramet/core/ops.h>
#include <ramet/core/ops/conv_support.h>
#include <ramet/core/ops/precision.h>

namespace ramet {
namespace {

/// A window option as (depth, height, width).
Dims volume_option(const Op& op, std::string_view name, const Dims& values, int64_t least) {
  spatial_option(op, name, values, 3, least);
  return values.size() == 1 ? Dims::filled(3, values[0]) : values;
}

/// Runs `on_volumes` on `x`, which may lack the batch.
template <class OnVolumes>
Tensor apply_to_volumes(const Op& op, const Tensor& x, const OnVolumes& on_volumes) {
  op.check_floating(x);
  op.check(x.dim() == 4 || x.dim() == 5, "the input must be [N, C, D, H, W], but has sizes {}", x.sizes());
  op.check(x.sizes().slice(x.sizes().size() - 3).product() > 0, "the input {} is an empty volume", x.sizes());
  return op.done(x.dim() == 4 ? on_volumes(x.unsqueeze(0)).squeeze(0) : on_volumes(x));
}

/// From [N * D, C, H, W] to [N, C, D, H, W].
Tensor volumes_of_planes(const Tensor& planes, int64_t batch, int64_t depth) {
  return planes.reshape({batch, depth, planes.size(1), planes.size(2), planes.size(3)}).transpose(1, 2);
}

/// For each of the kernel's planes, the input's planes that it meets, as [N, output depth, H, W, C].
std::vector<Tensor> planes_under_kernel(const Tensor& x, int64_t kernel, const ConvOptions& options) {
  Tensor padded = x.permute({0, 2, 3, 4, 1});
  if (const int64_t padding = options.padding[0]; padding > 0)
    padded = pad(padded, {0, 0, 0, 0, 0, 0, padding, padding});
  const int64_t starts = padded.size(1) - (kernel - 1) * options.dilation[0];
  std::vector<Tensor> taps;
  for (int64_t first = 0; std::ssize(taps) < kernel; first += options.dilation[0])
    taps.push_back(padded.slice(1, first, first + starts, options.stride[0]));
  return taps;
}

Tensor convolve_volumes(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvOptions& options) {
  std::vector<Tensor> taps = planes_under_kernel(x, weight.size(2), options);
  const auto convolve_planes = [&](const Tensor& planes, const Tensor& filters, const Tensor& offsets) {
    return conv2d(
        planes.flatten(0, 1).permute({0, 3, 1, 2}), filters, offsets,
        {options.stride.slice(1), options.padding.slice(1), options.dilation.slice(1), options.groups});
  };
  const int64_t depth = taps[0].size(1);

  // With more channels in a group, a depthwise convolution would lose its own fast kernels.
  if (options.groups > 1 && weight.size(1) == 1) {
    const std::vector<Tensor> filters = weight.unbind(2);
    const Tensor first = convolve_planes(taps[0], filters[0], bias);
    Tensor total = widened(first);
    for (size_t i = 1; i < taps.size(); ++i) total = total + convolve_planes(taps[i], filters[i], {});
    return volumes_of_planes(total.to(first.dtype()), x.size(0), depth);
  }

  // The planes under the kernel become further channels of each group.
  for (Tensor& tap : taps)
    tap = tap.reshape({tap.size(0), depth, tap.size(2), tap.size(3), options.groups, weight.size(1)});
  const Tensor planes = (taps.size() == 1 ? taps[0] : cat(taps, -1)).flatten(4);
  return volumes_of_planes(convolve_planes(planes, weight.transpose(1, 2).flatten(1, 2), bias), x.size(0),
                           depth);
}

/// Pools each plane, and then along the depth, with each pooled plane as one row. A maximum's first place and
/// an average's divisor are then those of the whole window.
template <class InPlanes, class AlongDepth>
Tensor pool_volumes(const Tensor& x, const InPlanes& in_planes, const AlongDepth& along_depth) {
  const Tensor planes = in_planes(x.contiguous(kChannelsLast).transpose(1, 2).flatten(0, 1));
  const Tensor rows = along_depth(volumes_of_planes(planes, x.size(0), x.size(2)).flatten(3));
  return rows.reshape({x.size(0), x.size(1), rows.size(2), planes.size(2), planes.size(3)});
}

/// `pool(images, kernel_size, options)` is the pooling over two dimensions.
template <class Pool2d>
Tensor slide_over_volumes(std::string_view name, const Tensor& x, const Dims& kernel_size,
                          const MaxPoolOptions& options, bool count_include_pad, const Pool2d& pool) {
  const Dims& given_stride = options.stride.empty() ? kernel_size : options.stride;
  const Op op(name, {x},
              {{"kernel_size", kernel_size},
               {"stride", given_stride},
               {"padding", options.padding},
               {"dilation", options.dilation},
               {"ceil_mode", Scalar(options.ceil_mode)},
               {"count_include_pad", Scalar(count_include_pad)}});
  const Dims kernel = volume_option(op, "kernel_size", kernel_size, 1);
  const Dims stride = volume_option(op, "stride", given_stride, 1);
  const Dims padding = volume_option(op, "padding", options.padding, 0);
  const Dims dilation = volume_option(op, "dilation", options.dilation, 1);
  return apply_to_volumes(op, x, [&](const Tensor& volumes) {
    for (size_t i = 0; i < 3; ++i) {
      op.check(padding[i] <= kernel[i] / 2, "the padding {} is more than half of the kernel {}",
               options.padding, kernel_size);
      op.check((kernel[i] - 1) * dilation[i] <
                   volumes.sizes()[2 + i] + 2 * padding[i] + (options.ceil_mode ? stride[i] - 1 : 0),
               "the kernel {} does not fit into the input {} with padding {}", kernel_size, x.sizes(),
               options.padding);
    }
    return pool_volumes(
        volumes,
        [&](const Tensor& planes) {
          return pool(planes, kernel.slice(1),
                      {stride.slice(1), padding.slice(1), dilation.slice(1), options.ceil_mode});
        },
        [&](const Tensor& rows) {
          return pool(rows, {kernel[0], 1},
                      {{stride[0], 1}, {padding[0], 0}, {dilation[0], 1}, options.ceil_mode});
        });
  });
}

Tensor adapt_volumes(std::string_view name, const Tensor& x, const Dims& output_size,
                     Tensor (*pool)(const Tensor&, const Dims&)) {
  const Op op(name, {x}, {{"output_size", output_size}});
  const Dims output = volume_option(op, "output_size", output_size, 1);
  return apply_to_volumes(op, x, [&](const Tensor& volumes) {
    return pool_volumes(
        volumes, [&](const Tensor& planes) { return pool(planes, output.slice(1)); },
        [&](const Tensor& rows) { return pool(rows, {output[0], rows.size(3)}); });
  });
}

}  // namespace

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const Op op("conv3d", {x, weight, bias},
              {{"stride", options.stride},
               {"padding", options.padding},
               {"dilation", options.dilation},
               {"groups", Scalar(options.groups)}});
  conv_geometry(op, 3, weight, options);
  check_conv_bias(op, bias, weight, weight.size(0));
  product_dtype(op, x, weight);
  const ConvOptions window{volume_option(op, "stride", options.stride, 1),
                           volume_option(op, "padding", options.padding, 0),
                           volume_option(op, "dilation", options.dilation, 1), options.groups};
  return apply_to_volumes(op, x, [&](const Tensor& volumes) {
    op.check(volumes.size(1) == weight.size(1) * options.groups,
             "the input {} has {} channels, but the weight {} takes {}", x.sizes(), volumes.size(1),
             weight.sizes(), weight.size(1) * options.groups);
    for (size_t i = 0; i < 3; ++i) {
      op.check(
          (weight.sizes()[2 + i] - 1) * window.dilation[i] < volumes.sizes()[2 + i] + 2 * window.padding[i],
          "the kernel {} does not fit into the input {} with padding {} and dilation {}",
          weight.sizes().slice(2), x.sizes(), options.padding, options.dilation);
    }
    return convolve_volumes(volumes, weight, bias, window);
  });
}

Tensor max_pool3d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  return slide_over_volumes("max_pool3d", x, kernel_size, options, /*count_include_pad=*/false, max_pool2d);
}

Tensor avg_pool3d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) {
  const auto pool = [&](const Tensor& images, const Dims& kernel, const MaxPoolOptions& window) {
    return avg_pool2d(images, kernel,
                      {window.stride, window.padding, window.ceil_mode, options.count_include_pad});
  };
  return slide_over_volumes("avg_pool3d", x, kernel_size,
                            {options.stride, options.padding, 1, options.ceil_mode},
                            options.count_include_pad, pool);
}

Tensor adaptive_avg_pool3d(const Tensor& x, const Dims& output_size) {
  return adapt_volumes("adaptive_avg_pool3d", x, output_size, adaptive_avg_pool2d);
}

Tensor adaptive_max_pool3d(const Tensor& x, const Dims& output_size) {
  return adapt_volumes("adaptive_max_pool3d", x, output_size, adaptive_max_pool2d);
}

}  // namespace ramet
