#pragma once

// The rotary embedding's settings, as options and as Transformers states them.

#include <ramet/models/llama.h>
#include <ramet/train/architecture.h>

namespace ramet::train {

Option rope_scaling_option();
/// That of a resolved `model`.
models::RopeScaling rope_scaling(const Json& model);

/// Sets `rope_theta` and `rope_scaling` of a `model` that has its `max_position_embeddings`. Transformers 5
/// puts in "rope_parameters" what earlier versions have under those two names.
void read_rope(ConfigReader& file, Json& model);
/// The same from one object of such `parameters`.
void read_rope_parameters(const Json& parameters, Json& model);

}  // namespace ramet::train
