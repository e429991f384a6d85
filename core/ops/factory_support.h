#pragma once

// The first and the last step of every factory.

#include <ramet/core/op.h>

namespace ramet {

Tensor start_factory(const Op& op, const Dims& sizes, const TensorOptions& options, DType default_dtype,
                     MemoryFormat format = MemoryFormat::Contiguous);
Tensor start_factory_like(const Tensor& like, const TensorOptions& options);
Tensor finish_factory(const Op& op, Tensor out, const TensorOptions& options);

/// In place of `start_factory`, for memory that is not Ramet's.
Tensor tensor_over(const Op& op, void* data, const Dims& sizes, const Dims& strides,
                   const TensorOptions& options, std::shared_ptr<const void> owner);

}  // namespace ramet
