#include <ramet/core/check.h>
#include <ramet/nn/nn.h>
#include <ramet/train/types.h>

namespace ramet::train {
namespace {

using namespace value;
using std::make_shared;

constexpr Range kSize{.min = 1, .max = 2147483647};
constexpr Range kPadding{.min = 0, .max = kSize.max};

Option inferred(const char* name) {
  return {name, integer(kAtLeastOne), kUnset, "Taken from the input; checked if stated."};
}

Option bias() { return {"bias", boolean(), true, "Adds a learned bias."}; }
Option eps() { return {"eps", number(kAboveZero), 1e-5, "Added to the variance."}; }
Option inplace() { return {"inplace", boolean(), kUnset, "PyTorch's; it has no effect here."}; }

/// Layers that slide over one or two dimensions.
struct Spatial {
  size_t rank;

  std::string name(std::string_view stem) const { return fmt::format("{}{}d", stem, rank); }
  std::string help(std::string_view what) const {
    return fmt::format("{} over `[N, C, {}]`.", what, rank == 1 ? "L" : "H, W");
  }
  ValueTypePtr sizes(Range range = kSize) const { return one_or_list(integer(range), {rank, rank}); }
  void check(const Json& layer, const ModelBuilder& builder) const {
    using Names = std::vector<std::string_view>;
    builder.require_input(layer, rank == 1 ? Names{"N", "C", "L"} : Names{"N", "C", "H", "W"});
  }
  Option kernel_size() const { return {"kernel_size", sizes(), kRequired, "The window."}; }
  Option dilation() const { return {"dilation", sizes(), 1, "The spacing of the window's points."}; }
};

ModulePtr make_linear(const Json& layer, ModelBuilder& builder) {
  builder.facts().features_last = true;
  return make_shared<nn::Linear>(builder.input_size(layer, "in_features", -1),
                                 layer["out_features"].integer(),
                                 nn::LinearOptions{.bias = layer["bias"].boolean()});
}

PadMode pad_mode(const std::string& name) {
  if (name == "reflect") return PadMode::Reflect;
  if (name == "replicate") return PadMode::Replicate;
  return name == "circular" ? PadMode::Circular : PadMode::Constant;
}

template <class Conv>
void add_conv(LayerRegistry& layers, Spatial spatial) {
  const Options options{
      inferred("in_channels"),
      {"out_channels", integer(kSize), kRequired, "The number of filters."},
      spatial.kernel_size(),
      {"stride", spatial.sizes(), 1, "The step between windows."},
      {"padding", either(spatial.sizes(kPadding), choice({"valid", "same"})), 0, "Added on both sides."},
      spatial.dilation(),
      {"groups", integer(kAtLeastOne), 1, "Splits the channels into groups that do not mix."},
      bias(),
      {"padding_mode", choice({"zeros", "reflect", "replicate", "circular"}), "zeros",
       "What fills the padding."}};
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

void add_pools(LayerRegistry& layers) {
  add_pool<nn::MaxPool1d, MaxPoolOptions>(layers, {1});
  add_pool<nn::MaxPool2d, MaxPoolOptions>(layers, {2});
  add_pool<nn::AvgPool1d, AvgPoolOptions>(layers, {1});
  add_pool<nn::AvgPool2d, AvgPoolOptions>(layers, {2});
  add_adaptive_pool<nn::AdaptiveMaxPool1d>(layers, {1}, "adaptive_max_pool", "Max pooling to a size");
  add_adaptive_pool<nn::AdaptiveMaxPool2d>(layers, {2}, "adaptive_max_pool", "Max pooling to a size");
  add_adaptive_pool<nn::AdaptiveAvgPool1d>(layers, {1}, "adaptive_avg_pool", "Average pooling to a size");
  add_adaptive_pool<nn::AdaptiveAvgPool2d>(layers, {2}, "adaptive_avg_pool", "Average pooling to a size");
}

ModulePtr make_batch_norm(const Json& layer, ModelBuilder& builder) {
  const int64_t features = builder.input_size(layer, "num_features", 1);
  if (builder.input().sizes().slice(2).product() == 1) builder.facts().needs_two_samples = layer.origin();
  return make_shared<nn::BatchNorm>(
      features, nn::BatchNormOptions{.eps = layer["eps"].number(),
                                     .momentum = layer["momentum"].number(),
                                     .affine = layer["affine"].boolean(),
                                     .track_running_stats = layer["track_running_stats"].boolean()});
}

ModulePtr make_layer_norm(const Json& layer, ModelBuilder& builder) {
  const Json* stated = layer.find("normalized_shape");
  const Dims shape = stated != nullptr ? Dims(stated->integers()) : Dims(builder.input().size(-1));
  RAMET_CHECK(shape.size() < builder.input().sizes().size(), "it would normalise across samples");
  return make_shared<nn::LayerNorm>(
      shape, nn::LayerNormOptions{.eps = layer["eps"].number(),
                                  .elementwise_affine = layer["elementwise_affine"].boolean(),
                                  .bias = layer["bias"].boolean()});
}

void add_norms(LayerRegistry& layers) {
  layers.add({"batch_norm",
              "Normalises dimension 1 over all others.",
              {inferred("num_features"),
               eps(),
               {"momentum", number(kZeroToOne), 0.1, "A batch's share in the running statistics."},
               {"affine", boolean(), true, "Learns a scale and a shift."},
               {"track_running_stats", boolean(), true, "Keeps running statistics for evaluation."}},
              {"batch_norm1d", "batch_norm2d"}},
             make_batch_norm);
  layers.add({"layer_norm",
              "Normalises each sample over its last dimensions.",
              {{"normalized_shape", one_or_list(integer(kSize), {.min = 1}), kUnset,
                "The sizes of those dimensions; by default the last one's."},
               eps(),
               {"elementwise_affine", boolean(), true, "Learns a scale and a shift."},
               bias()}},
             make_layer_norm);
}

ModulePtr make_embedding(const Json& layer, ModelBuilder& builder) {
  RAMET_CHECK(!builder.input().is_floating_point(), "it takes ids, so it must be the first layer");
  const int64_t rows =
      layer.has("num_embeddings") ? layer["num_embeddings"].integer() : builder.data_vocab_size();
  builder.facts().vocab_size = rows;
  EmbeddingOptions options{.sparse = layer["sparse"].boolean()};
  if (layer.has("padding_idx")) options.padding_idx = layer["padding_idx"].integer();
  return make_shared<nn::Embedding>(rows, layer["embedding_dim"].integer(), options);
}

template <class Module>
ModulePtr make_plain(const Json& /*layer*/, ModelBuilder& /*builder*/) {
  return make_shared<Module>();
}

void add_activations(LayerRegistry& layers) {
  layers.add({"relu", "`max(x, 0)`.", {inplace()}}, make_plain<nn::ReLU>);
  layers.add({"leaky_relu",
              "`x` where it is positive, else `negative_slope * x`.",
              {{"negative_slope", number(), 0.01, "The slope below 0."}, inplace()}},
             [](const Json& layer, ModelBuilder&) {
               return make_shared<nn::LeakyReLU>(layer["negative_slope"].number());
             });
  layers.add({"gelu",
              "`x` times the normal distribution function of `x`.",
              {{"approximate", choice({"none", "tanh"}), "none", "`tanh` is GPT-2's form."}}},
             [](const Json& layer, ModelBuilder&) {
               const bool exact = layer["approximate"].string() == "none";
               return make_shared<nn::GELU>(exact ? GeluApproximation::None : GeluApproximation::Tanh);
             });
  layers.add({"silu", "`x * sigmoid(x)`.", {inplace()}}, make_plain<nn::SiLU>);
  layers.add({"tanh", "The hyperbolic tangent."}, make_plain<nn::Tanh>);
  layers.add({"sigmoid", "`1 / (1 + exp(-x))`."}, make_plain<nn::Sigmoid>);
  layers.add({"identity", "Passes its input on, and keeps the numbers of the layers after it."},
             make_plain<nn::Identity>);
}

ModulePtr make_residual(const Json& layer, ModelBuilder& builder) {
  ModulePtr main_path = builder.sequence(layer["layers"], "layers");
  const Json* shortcut = layer.find("shortcut");
  return make_shared<nn::Residual>(
      main_path, shortcut ? builder.sequence(shortcut->as_list(), "shortcut") : ModulePtr());
}

void add_containers(LayerRegistry& layers) {
  const Option inner{"layers", list(one_of(layers), {.min = 1}), kRequired, "Applied in order."};
  layers.add({"sequential", "A group of layers.", {inner}},
             [](const Json& layer, ModelBuilder& builder) { return builder.sequence(layer["layers"]); });
  layers.add({"residual",
              "`layers(x) + shortcut(x)`. Its tensors are named like `3.layers.0.weight` and "
              "`3.shortcut.0.weight`.",
              {inner, {"shortcut", one_or_list(one_of(layers)), kUnset, "By default `x` itself."}}},
             make_residual);
}

void add_built_in_layers(LayerRegistry& layers) {
  layers.add(
      {"linear",
       "`x @ weight.T + bias`, over the last dimension.",
       {inferred("in_features"), {"out_features", integer(kSize), kRequired, "The output's size."}, bias()}},
      make_linear);
  add_conv<nn::Conv1d>(layers, {1});
  add_conv<nn::Conv2d>(layers, {2});
  layers.add({"embedding",
              "Looks up a vector for each id. As the first layer, it makes the inputs count as ids.",
              {{"num_embeddings", integer(kSize), kUnset, "By default one more than the data's largest id."},
               {"embedding_dim", integer(kSize), kRequired, "The size of each vector."},
               {"padding_idx", integer(), kUnset, "An id whose vector starts as zeros and does not train."},
               {"sparse", boolean(), false, "A step then updates only the rows that were looked up."}}},
             make_embedding);
  add_norms(layers);
  add_pools(layers);
  add_activations(layers);
  layers.add({"dropout",
              "While training, zeroes elements at random and scales up the rest.",
              {{"p", number(kZeroToOne), 0.5, "The chance of a zero."}, inplace()}},
             [](const Json& layer, ModelBuilder&) { return make_shared<nn::Dropout>(layer["p"].number()); });
  layers.add({"flatten",
              "Merges dimensions into one.",
              {{"start_dim", integer(), 1, "The first of them."}, {"end_dim", integer(), -1, "The last."}}},
             [](const Json& layer, ModelBuilder&) {
               return make_shared<nn::Flatten>(layer["start_dim"].integer(), layer["end_dim"].integer());
             });
  add_containers(layers);
}

}  // namespace

LayerRegistry& layer_types() {
  static LayerRegistry registry("layer", add_built_in_layers);
  return registry;
}

}  // namespace ramet::train
