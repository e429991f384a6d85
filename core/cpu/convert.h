#pragma once

#include <ramet/core/dtype.h>

namespace ramet::cpu {

/// Converts `count` elements. Strides are in elements.
using Converter = void (*)(void* to, int64_t to_stride, const void* from, int64_t from_stride, int64_t count);

Converter converter_for(DType to, DType from);

}  // namespace ramet::cpu
