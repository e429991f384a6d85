// The layers that slide over, or resize, sequences, images and volumes.

#include <fmt/ranges.h>
#include <ramet/core/ops/interpolate_modes.h>
#include <ramet/nn/conv.h>
#include <ramet/nn/dropout.h>
#include <ramet/nn/pooling.h>
#include <ramet/nn/upsampling.h>
#include <ramet/train/types/layer_support.h>

#include <algorithm>

namespace ramet::train {
namespace {

using namespace value;
using std::make_shared;

constexpr Range kPadding{.min = 0, .max = kSize.max};

/// Layers that slide over one, two or three dimensions.
struct Spatial {
  size_t rank;

  std::string name(std::string_view stem) const { return fmt::format("{}{}d", stem, rank); }
  std::vector<std::string_view> dimensions() const {
    if (rank == 1) return {"N", "C", "L"};
    if (rank == 2) return {"N", "C", "H", "W"};
    return {"N", "C", "D", "H", "W"};
  }
  std::string help(std::string_view what) const {
    return fmt::format("{} over `[{}]`.", what, fmt::join(dimensions(), ", "));
  }
  ValueTypePtr sizes(Range range = kSize) const { return one_or_list(integer(range), {rank, rank}); }
  void check(const Json& layer, const ModelBuilder& builder) const {
    builder.require_input(layer, dimensions());
  }
  Option kernel_size() const { return {"kernel_size", sizes(), kRequired, "The window."}; }
  Option dilation() const { return {"dilation", sizes(), 1, "The spacing of the window's points."}; }
};

PadMode pad_mode(const std::string& name) {
  if (name == "reflect") return PadMode::Reflect;
  if (name == "replicate") return PadMode::Replicate;
  return name == "circular" ? PadMode::Circular : PadMode::Constant;
}

Options conv_options(Spatial spatial, const Option& padding, const Option& last) {
  return {inferred_option("in_channels"),
          {"out_channels", integer(kSize), kRequired, "The number of filters."},
          spatial.kernel_size(),
          {"stride", spatial.sizes(), 1, "The step between windows."},
          padding,
          spatial.dilation(),
          {"groups", integer(kAtLeastOne), 1, "Splits the channels into groups that do not mix."},
          bias_option(),
          last};
}

template <class Conv>
void add_conv(LayerRegistry& layers, Spatial spatial) {
  const Options options = conv_options(
      spatial,
      {"padding", either(spatial.sizes(kPadding), choice({"valid", "same"})), 0, "Added on both sides."},
      {"padding_mode", choice({"zeros", "reflect", "replicate", "circular"}), "zeros",
       "What fills the padding."});
  const auto make = [spatial](const Json& layer, ModelBuilder& builder) {
    spatial.check(layer, builder);
    builder.facts().features_last = false;
    const Json& padding = layer["padding"];
    return make_shared<Conv>(
        builder.input_size(layer, "in_channels", 1), layer["out_channels"].integer(),
        layer["kernel_size"].integers(),
        nn::ConvOptions{.stride = layer["stride"].integers(),
                        .padding = padding.is_string() ? nn::ConvPadding(padding.string().c_str())
                                                       : nn::ConvPadding(Dims(padding.integers())),
                        .dilation = layer["dilation"].integers(),
                        .groups = layer["groups"].integer(),
                        .bias = layer["bias"].boolean(),
                        .padding_mode = pad_mode(layer["padding_mode"].string())});
  };
  layers.add({spatial.name("conv"), spatial.help("Convolution"), options}, make);
}

template <class Conv>
void add_conv_transpose(LayerRegistry& layers, Spatial spatial) {
  const Options options =
      conv_options(spatial, {"padding", spatial.sizes(kPadding), 0, "Cut from both sides of the output."},
                   {"output_padding", spatial.sizes(kPadding), 0, "Added to one side of the output."});
  const auto make = [spatial](const Json& layer, ModelBuilder& builder) {
    spatial.check(layer, builder);
    builder.facts().features_last = false;
    return make_shared<Conv>(builder.input_size(layer, "in_channels", 1), layer["out_channels"].integer(),
                             layer["kernel_size"].integers(),
                             nn::ConvTransposeOptions{.stride = layer["stride"].integers(),
                                                      .padding = layer["padding"].integers(),
                                                      .output_padding = layer["output_padding"].integers(),
                                                      .dilation = layer["dilation"].integers(),
                                                      .groups = layer["groups"].integer(),
                                                      .bias = layer["bias"].boolean()});
  };
  layers.add({spatial.name("conv_transpose"), spatial.help("Transposed convolution"), options}, make);
}

template <class Pool, class PoolOptions>
void add_pool(LayerRegistry& layers, Spatial spatial) {
  constexpr bool kIsMax = std::same_as<PoolOptions, MaxPoolOptions>;
  const Options options{
      spatial.kernel_size(),
      {"stride", spatial.sizes(), kUnset, "The step between windows; by default `kernel_size`."},
      {"padding", spatial.sizes(kPadding), 0, "Added on both sides."},
      {"ceil_mode", boolean(), false, "Keeps a last window that runs over the edge."},
      kIsMax ? spatial.dilation()
             : Option{"count_include_pad", boolean(), true, "Counts padding in the mean."}};
  const auto make = [spatial](const Json& layer, ModelBuilder& builder) {
    spatial.check(layer, builder);
    PoolOptions pool{.padding = layer["padding"].integers(), .ceil_mode = layer["ceil_mode"].boolean()};
    if (layer.has("stride")) pool.stride = layer["stride"].integers();
    if constexpr (kIsMax) {
      pool.dilation = layer["dilation"].integers();
    } else {
      pool.count_include_pad = layer["count_include_pad"].boolean();
    }
    return make_shared<Pool>(layer["kernel_size"].integers(), pool);
  };
  layers.add({spatial.name(kIsMax ? "max_pool" : "avg_pool"),
              spatial.help(kIsMax ? "Max pooling" : "Average pooling"), options},
             make);
}

template <class Pool>
void add_adaptive_pool(LayerRegistry& layers, Spatial spatial, std::string_view stem, std::string_view what) {
  layers.add({spatial.name(stem),
              spatial.help(what),
              {{"output_size", spatial.sizes(), kRequired, "The size to pool down to."}}},
             [spatial](const Json& layer, ModelBuilder& builder) {
               spatial.check(layer, builder);
               return make_shared<Pool>(layer["output_size"].integers());
             });
}

template <class Shuffle>
void add_pixel_shuffle(LayerRegistry& layers, const char* name, const char* factor, const char* help) {
  layers.add({name, help, {{factor, integer(kSize), kRequired, "The `r`."}}},
             [factor](const Json& layer, ModelBuilder& builder) {
               Spatial{2}.check(layer, builder);
               return make_shared<Shuffle>(layer[factor].integer());
             });
}

ModulePtr make_upsample(const Json& layer, ModelBuilder& /*builder*/) {
  const auto mode = std::ranges::find(kInterpolateModeNames, layer["mode"].string());
  InterpolateOptions options{.mode = static_cast<InterpolateMode>(mode - kInterpolateModeNames.begin()),
                             .align_corners = layer["align_corners"].boolean()};
  if (layer.has("size")) options.size = layer["size"].integers();
  if (layer.has("scale_factor")) options.scale_factor = layer["scale_factor"].numbers();
  return make_shared<nn::Upsample>(options);
}

}  // namespace

void add_convolution_layers(LayerRegistry& layers) {
  add_conv<nn::Conv1d>(layers, {1});
  add_conv<nn::Conv2d>(layers, {2});
  add_conv<nn::Conv3d>(layers, {3});
  add_conv_transpose<nn::ConvTranspose1d>(layers, {1});
  add_conv_transpose<nn::ConvTranspose2d>(layers, {2});
}

void add_resizing_layers(LayerRegistry& layers) {
  add_pool<nn::MaxPool1d, MaxPoolOptions>(layers, {1});
  add_pool<nn::MaxPool2d, MaxPoolOptions>(layers, {2});
  add_pool<nn::MaxPool3d, MaxPoolOptions>(layers, {3});
  add_pool<nn::AvgPool1d, AvgPoolOptions>(layers, {1});
  add_pool<nn::AvgPool2d, AvgPoolOptions>(layers, {2});
  add_pool<nn::AvgPool3d, AvgPoolOptions>(layers, {3});
  add_adaptive_pool<nn::AdaptiveMaxPool1d>(layers, {1}, "adaptive_max_pool", "Max pooling to a size");
  add_adaptive_pool<nn::AdaptiveMaxPool2d>(layers, {2}, "adaptive_max_pool", "Max pooling to a size");
  add_adaptive_pool<nn::AdaptiveMaxPool3d>(layers, {3}, "adaptive_max_pool", "Max pooling to a size");
  add_adaptive_pool<nn::AdaptiveAvgPool1d>(layers, {1}, "adaptive_avg_pool", "Average pooling to a size");
  add_adaptive_pool<nn::AdaptiveAvgPool2d>(layers, {2}, "adaptive_avg_pool", "Average pooling to a size");
  add_adaptive_pool<nn::AdaptiveAvgPool3d>(layers, {3}, "adaptive_avg_pool", "Average pooling to a size");
  layers.add({"upsample",
              "Resizes the dimensions after `[N, C]`. Give `size` or `scale_factor`.",
              {{"size", one_or_list(integer(kSize), {1, 3}), kUnset, "Of the output.", "scale_factor"},
               {"scale_factor", one_or_list(number(kAboveZero), {1, 3}), kUnset,
                "Multiplies the input's size.", "size"},
               {"mode", choice({kInterpolateModeNames.begin(), kInterpolateModeNames.end()}), "nearest",
                "How to fill in between."},
               {"align_corners", boolean(), false, "Keeps the centres of the corner elements in place."}}},
             make_upsample);
  add_pixel_shuffle<nn::PixelShuffle>(layers, "pixel_shuffle", "upscale_factor",
                                      "From `[N, C * r * r, H, W]` to `[N, C, H * r, W * r]`.");
  add_pixel_shuffle<nn::PixelUnshuffle>(layers, "pixel_unshuffle", "downscale_factor",
                                        "From `[N, C, H * r, W * r]` to `[N, C * r * r, H, W]`.");
  layers.add(
      {"dropout2d",
       "While training, zeroes whole channels of `[N, C, ...]` at random and scales up the rest.",
       {training_only({"p", number(kZeroToOne), 0.5, "The chance that a channel is zeroed."}),
        {"inplace", boolean(), kUnset, "PyTorch's; it has no effect here."}},
       {"dropout1d", "dropout3d"}},
      [](const Json& layer, ModelBuilder&) { return make_shared<nn::Dropout2d>(layer["p"].number()); });
}

}  // namespace ramet::train
