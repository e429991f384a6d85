#include <ramet/core/ops/factories.h>
#include <ramet/core/ops/interpolate_modes.h>
#include <ramet/nn/detail/affine.h>
#include <ramet/nn/detail/print.h>
#include <ramet/nn/detail/window_options.h>
#include <ramet/nn/upsampling.h>

namespace ramet::nn {

std::string Upsample::extra_repr() const {
  const std::vector<double>& factors = options_.scale_factor;
  std::string numbers;
  for (const double factor : factors)
    numbers +=
        fmt::format("{}{}{}", numbers.empty() ? "" : ", ", factor, factor == std::floor(factor) ? ".0" : "");
  const std::string amount = factors.empty()       ? "size=" + repr(options_.size)
                             : factors.size() == 1 ? "scale_factor=" + numbers
                                                   : "scale_factor=(" + numbers + ')';
  return fmt::format("{}, mode='{}'", amount, kInterpolateModeNames[static_cast<size_t>(options_.mode)]);
}

ConvTransposeNd::ConvTransposeNd(size_t spatial_dims, int64_t in_channels, int64_t out_channels,
                                 const Dims& kernel_size, const ConvTransposeOptions& options)
    : options_(options) {
  const WindowOptions window{"ConvTranspose", spatial_dims};
  options_.stride = window.per_dimension("stride", options.stride, 1);
  options_.padding = window.per_dimension("padding", options.padding, 0);
  options_.output_padding = window.per_dimension("output_padding", options.output_padding, 0);
  options_.dilation = window.per_dimension("dilation", options.dilation, 1);
  window.check_channels(in_channels, out_channels, options.groups);

  Dims sizes = {in_channels, out_channels / options.groups};
  for (const int64_t size : window.per_dimension("kernel_size", kernel_size, 1)) sizes.push_back(size);
  weight = empty(sizes, {}, MemoryFormat::ChannelsLast);
  if (options.bias) bias = empty({out_channels});
  initialize_affine(weight, bias);
}

Tensor ConvTransposeNd::forward(const Tensor& input) const {
  const auto convolve = options_.stride.size() == 1 ? conv_transpose1d : conv_transpose2d;
  return convolve(
      input, weight, bias,
      {options_.stride, options_.padding, options_.output_padding, options_.dilation, options_.groups});
}

void ConvTransposeNd::fields(Visitor& v) {
  v("weight", weight);
  v("bias", bias);
}

std::string ConvTransposeNd::extra_repr() const {
  std::string text =
      fmt::format("{}, {}, kernel_size={}, stride={}", weight.size(0), weight.size(1) * options_.groups,
                  repr_tuple(weight.sizes().slice(2)), repr_tuple(options_.stride));
  if (!all_equal(options_.padding, 0)) text += ", padding=" + repr_tuple(options_.padding);
  if (!all_equal(options_.dilation, 1)) text += ", dilation=" + repr_tuple(options_.dilation);
  if (!all_equal(options_.output_padding, 0))
    text += ", output_padding=" + repr_tuple(options_.output_padding);
  if (options_.groups != 1) text += fmt::format(", groups={}", options_.groups);
  if (!bias.defined()) text += ", bias=False";
  return text;
}

}  // namespace ramet::nn
