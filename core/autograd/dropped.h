#pragma once

// How `Saved` does without its tensor: in a `checkpoint`, and for results that are cheap to compute again.

#include <ramet/core/autograd/node.h>

namespace ramet::autograd {

/// Called for each tensor that an op saves. Returns what to hold in its place, or null to hold the tensor.
std::shared_ptr<DroppedTensor> offer_to_drop(const Tensor& tensor);

/// Ops that save `fresh`, or a view of it, keep `remake` instead. That must return an equal new tensor, and
/// hold only what backward keeps anyway.
void remake_instead_of_saving(const Tensor& fresh, std::function<Tensor()> remake);

/// Computes the tensor again, if that has not happened yet.
const Tensor& recomputed(const DroppedTensor& dropped);

}  // namespace ramet::autograd
