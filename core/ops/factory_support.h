#pragma once

// The first and the last step of every factory.

#include <ramet/core/op.h>

namespace ramet {

Tensor start_factory(const Op& op, const Dims& sizes, const TensorOptions& options, DType default_dtype,
                     MemoryFormat format = MemoryFormat::Contiguous);
Tensor start_factory_like(const Tensor& like, const TensorOptions& options);
Tensor finish_factory(const Op& op, Tensor out, const TensorOptions& options);

}  // namespace ramet
