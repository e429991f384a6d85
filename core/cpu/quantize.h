#pragma once

#include <ramet/core/kernels/blocks.h>

namespace ramet::cpu {

/// The blocks of the contiguous float32 `rows`. They are the same on every processor and any number of
/// threads. A value that is not finite makes NaN of all that share its scale.
Tensor quantize(const Tensor& rows, Compression format);

}  // namespace ramet::cpu
