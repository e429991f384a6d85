#pragma once

// How `Saved` takes part in a `checkpoint`.

#include <ramet/core/autograd/node.h>

namespace ramet::autograd {

/// Called for each tensor that an op saves. Returns what to hold in its place, or null to hold the tensor.
std::shared_ptr<DroppedTensor> offer_to_drop(const Tensor& tensor);

/// Calls the checkpoint's function again, if that has not happened yet.
const Tensor& recomputed(const DroppedTensor& dropped);

}  // namespace ramet::autograd
