#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/nn/conv.h>
#include <ramet/nn/detail/affine.h>
#include <ramet/nn/detail/print.h>
#include <ramet/nn/detail/window_options.h>

namespace ramet::nn {
namespace {

std::string_view mode_name(PadMode mode) {
  switch (mode) {
    case PadMode::Reflect: return "reflect";
    case PadMode::Replicate: return "replicate";
    case PadMode::Circular: return "circular";
    default: return "zeros";
  }
}

}  // namespace

ConvPadding::ConvPadding(const char* name) : same(std::string_view(name) == "same") {
  RAMET_CHECK(same || std::string_view(name) == "valid",
              R"(a convolution's padding is a number, "same" or "valid", not "{}")", name);
}

ConvNd::ConvNd(size_t spatial_dims, int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
               const ConvOptions& options)
    : options_(options) {
  const WindowOptions window{"Conv", spatial_dims};
  const Dims kernel = window.per_dimension("kernel_size", kernel_size, 1);
  options_.stride = window.per_dimension("stride", options.stride, 1);
  options_.dilation = window.per_dimension("dilation", options.dilation, 1);
  options_.padding.amounts = window.per_dimension("padding", options.padding.amounts, 0);
  window.check_channels(in_channels, out_channels, options.groups);
  RAMET_CHECK(!options.padding.same || all_equal(options.stride, 1),
              R"(Conv{}d: padding "same" needs stride 1, got {})", spatial_dims, options.stride);
  plan_padding(kernel);

  Dims sizes = {out_channels, in_channels / options.groups};
  for (const int64_t size : kernel) sizes.push_back(size);
  weight = empty(sizes, {}, MemoryFormat::ChannelsLast);
  if (options.bias) bias = empty({out_channels});
  initialize_affine(weight, bias);
}

void ConvNd::plan_padding(const Dims& kernel) {
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t total =
        options_.padding.same ? options_.dilation[i] * (kernel[i] - 1) : 2 * options_.padding.amounts[i];
    const int64_t before = total / 2;
    const int64_t built_in = options_.padding_mode == PadMode::Constant ? before : 0;
    conv_padding_.push_back(built_in);
    input_padding_.insert(0, total - before - built_in);
    input_padding_.insert(0, before - built_in);
  }
  if (all_equal(input_padding_, 0)) input_padding_ = {};
}

Tensor ConvNd::forward(const Tensor& input) const {
  const Tensor padded =
      input_padding_.empty() ? input : pad(input, input_padding_, {.mode = options_.padding_mode});
  const auto convolve = std::array{conv1d, conv2d, conv3d}[conv_padding_.size() - 1];
  return convolve(padded, weight, bias, {options_.stride, conv_padding_, options_.dilation, options_.groups});
}

void ConvNd::fields(Visitor& v) {
  v("weight", weight);
  v("bias", bias);
}

std::string ConvNd::extra_repr() const {
  std::string text =
      fmt::format("{}, {}, kernel_size={}, stride={}", weight.size(1) * options_.groups, weight.size(0),
                  repr_tuple(weight.sizes().slice(2)), repr_tuple(options_.stride));
  if (options_.padding.same) text += ", padding=same";
  if (!all_equal(options_.padding.amounts, 0)) text += ", padding=" + repr_tuple(options_.padding.amounts);
  if (!all_equal(options_.dilation, 1)) text += ", dilation=" + repr_tuple(options_.dilation);
  if (options_.groups != 1) text += fmt::format(", groups={}", options_.groups);
  if (!bias.defined()) text += ", bias=False";
  if (options_.padding_mode != PadMode::Constant) {
    text += fmt::format(", padding_mode={}", mode_name(options_.padding_mode));
  }
  return text;
}

}  // namespace ramet::nn
