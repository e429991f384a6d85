#pragma once

// Sharing tensors with other libraries through DLPack, without a copy. Autograd does not see what the other
// side writes. To read the structs, include <dlpack/dlpack.h> yourself.

#include <ramet/core/tensor.h>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace ramet {

/// The result keeps the elements alive until its `deleter` is called, which the receiver does once. `tensor`
/// is dense, not compressed, and requires no gradient. On a GPU, it waits for Ramet's work there.
[[nodiscard]] DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);
/// The same, for libraries from before DLPack 1.0.
[[nodiscard]] DLManagedTensor* to_legacy_dlpack(const Tensor& tensor);

/// Takes `managed` over: its `deleter` is called once, when the last view of the result is gone, or at once
/// if it is refused. On a GPU, the work that fills it must have finished.
Tensor from_dlpack(DLManagedTensorVersioned* managed);
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace ramet
