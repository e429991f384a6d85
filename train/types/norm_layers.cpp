#include <ramet/core/check.h>
#include <ramet/nn/normalization.h>
#include <ramet/train/types/layer_support.h>

namespace ramet::train {
namespace {

using namespace value;
using std::make_shared;

ModulePtr make_batch_norm(const Json& layer, ModelBuilder& builder) {
  const int64_t features = builder.input_size(layer, "num_features", 1);
  if (builder.input().sizes().slice(2).product() == 1) builder.facts().needs_two_samples = layer.origin();
  return make_shared<nn::BatchNorm>(
      features, nn::BatchNormOptions{.eps = layer["eps"].number(),
                                     .momentum = layer["momentum"].number(),
                                     .affine = layer["affine"].boolean(),
                                     .track_running_stats = layer["track_running_stats"].boolean()});
}

Dims normalized_shape(const Json& layer, const ModelBuilder& builder) {
  const Json* stated = layer.find("normalized_shape");
  const Dims shape = stated != nullptr ? Dims(stated->integers()) : Dims(builder.input().size(-1));
  RAMET_CHECK(shape.size() < builder.input().sizes().size(), "it would normalise across samples");
  return shape;
}

ModulePtr make_layer_norm(const Json& layer, ModelBuilder& builder) {
  return make_shared<nn::LayerNorm>(
      normalized_shape(layer, builder),
      nn::LayerNormOptions{.eps = layer["eps"].number(),
                           .elementwise_affine = layer["elementwise_affine"].boolean(),
                           .bias = layer["bias"].boolean()});
}

ModulePtr make_rms_norm(const Json& layer, ModelBuilder& builder) {
  nn::RMSNormOptions options{.elementwise_affine = layer["elementwise_affine"].boolean()};
  if (layer.has("eps")) options.eps = layer["eps"].number();
  return make_shared<nn::RMSNorm>(normalized_shape(layer, builder), options);
}

ModulePtr make_group_norm(const Json& layer, ModelBuilder& builder) {
  return make_shared<nn::GroupNorm>(
      layer["num_groups"].integer(), builder.input_size(layer, "num_channels", 1),
      nn::GroupNormOptions{.eps = layer["eps"].number(), .affine = layer["affine"].boolean()});
}

ModulePtr make_instance_norm(const Json& layer, ModelBuilder& builder) {
  return make_shared<nn::InstanceNorm>(
      builder.input_size(layer, "num_features", 1),
      nn::InstanceNormOptions{.eps = layer["eps"].number(), .affine = layer["affine"].boolean()});
}

}  // namespace

void add_norm_layers(LayerRegistry& layers) {
  const Option eps{"eps", number(kAboveZero), 1e-5, "Added to the variance."};
  const Option affine{"affine", boolean(), true, "Learns a scale and a shift."};
  const Option last_sizes{"normalized_shape", one_or_list(integer(kSize), {.min = 1}), kUnset,
                          "The sizes of those dimensions; by default the last one's."};
  layers.add(
      {"batch_norm",
       "Normalises dimension 1 over all others.",
       {inferred_option("num_features"),
        eps,
        training_only({"momentum", number(kZeroToOne), 0.1, "A batch's share in the running statistics."}),
        affine,
        {"track_running_stats", boolean(), true, "Keeps running statistics for evaluation."}},
       {"batch_norm1d", "batch_norm2d", "batch_norm3d"}},
      make_batch_norm);
  layers.add({"layer_norm",
              "Normalises each sample over its last dimensions.",
              {last_sizes,
               eps,
               {"elementwise_affine", boolean(), true, "Learns a scale and a shift."},
               bias_option()}},
             make_layer_norm);
  layers.add(
      {"rms_norm",
       "Divides each sample by the root mean square over its last dimensions.",
       {last_sizes,
        {"eps", number(kAboveZero), kUnset, "Added to the mean square; by default the machine epsilon."},
        {"elementwise_affine", boolean(), true, "Learns a scale."}}},
      make_rms_norm);
  layers.add({"group_norm",
              "Normalises each sample over each group of the channels in dimension 1.",
              {{"num_groups", integer(kSize), kRequired, "They divide the channels."},
               inferred_option("num_channels"),
               eps,
               affine}},
             make_group_norm);
  layers.add(
      {"instance_norm",
       "Normalises each channel of each sample of `[N, C, ...]`.",
       {inferred_option("num_features"), eps, {"affine", boolean(), false, "Learns a scale and a shift."}},
       {"instance_norm1d", "instance_norm2d", "instance_norm3d"}},
      make_instance_norm);
}

}  // namespace ramet::train
