#include <ramet/core/check.h>
#include <ramet/core/memory.h>
#include <ramet/models/joined_samples.h>
#include <ramet/train/experiment/frozen_base.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/serving/text_weights.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// A part of a user's might read a weight in an op that takes no compressed one.
bool has_only_stock_parts(nn::Module& model) { return models::takes_joined_samples(model); }

/// A GPU would widen them again for each product in float32.
bool can_keep_bfloat16(const Experiment& experiment, const Checkpoint& checkpoint) {
  const Json& config = experiment.config();
  const auto is_wider_matrix = [](const NamedTensor& entry) {
    return entry.tensor.dim() == 2 && entry.tensor.dtype() != kBFloat16;
  };
  return (experiment.device().is_cpu() || experiment.precision() == "bf16") &&
         experiment.dtype() == kFloat32 && !config.has("lora") && !frozen_format(config) &&
         std::ranges::none_of(checkpoint.weights(config), is_wider_matrix) &&
         has_only_stock_parts(*experiment.make_model(kMeta));
}

/// Does once what autocast does for each product. A head that was tied leaves the embedding as it is.
void round_linear_weights(nn::Module& model, Device device) {
  for (const nn::NamedModule& entry : model.named_modules()) {
    auto* layer = dynamic_cast<nn::Linear*>(entry.module);
    if (layer == nullptr || is_compressed(layer->weight)) continue;
    const Tensor weight = layer->weight.detach();
    const Tensor rounded =
        make_compressed({Compression::BFloat16, layer->out_features(), layer->in_features()},
                        layer->transposed(), weight.options());
    write_compressed(rounded, weight);
    layer->weight = nn::Parameter(rounded, /*requires_grad=*/false);
    // The float32 weights that have gone would otherwise wait for tensors of their size.
    empty_cache(device);
  }
}

}  // namespace

TrainedModel load_for_generating(const Checkpoint& checkpoint, std::vector<std::string> assignments,
                                 const std::optional<std::string>& dtype) {
  if (dtype) assignments.emplace_back("train.frozen_dtype=float32");
  const auto load = [&](const Experiment& experiment, const Checkpoint& trained) {
    if (dtype && experiment.dtype() == kFloat64)
      fail<InputError>("--dtype: this run computes in fp64; add --set train.precision=fp32");
    std::optional<Compression> format = compression_named(dtype.value_or("float32"));
    if (!dtype && can_keep_bfloat16(experiment, trained)) format = Compression::BFloat16;
    ModulePtr model =
        format ? load_rounded_model(experiment, trained, *format) : load_trained_model(experiment, trained);
    if (experiment.precision() == "bf16" && has_only_stock_parts(*model))
      round_linear_weights(*model, experiment.device());
    return model;
  };
  return {checkpoint, assignments, load};
}

}  // namespace ramet::train
