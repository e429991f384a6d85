#pragma once

// A checkpoint stores a compressed matrix as it is held. Its blocks go under its own name, its update beside
// them, and state.json says what they stand for.

#include <ramet/core/tensor.h>
#include <ramet/train/config/json.h>

namespace ramet::train {

/// Replaces each compressed tensor with its parts, and describes it in the object `descriptions`.
NamedTensors as_stored(const NamedTensors& tensors, Json& descriptions);
/// The inverse, which copies no blocks. Whatever does not fit the descriptions is an `InputError`.
NamedTensors from_stored(NamedTensors tensors, const Json& descriptions);

}  // namespace ramet::train
