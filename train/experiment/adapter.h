#pragma once

// `init.adapter`: a LoRA adapter of PEFT, on top of the initial weights.

#include <ramet/nn/module.h>
#include <ramet/train/config/json.h>

namespace ramet::train {

/// The `weights` of `init.weights` with the adapter of the resolved `config`. If that has `lora`, the adapter
/// becomes the start of the model's own; if not, it is merged. `model` is not changed, and without `lora` it
/// may be on `meta`. With `only_checks`, the result has the right names and shapes, but not the values.
NamedTensors with_adapter(NamedTensors weights, const Json& config, nn::Module& model, bool only_checks);

}  // namespace ramet::train
