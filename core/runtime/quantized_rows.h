#pragma once

#include <ramet/core/guards.h>

namespace ramet {

/// For a scope on this thread, the CPU may round a few rows to 15-bit integers, with a scale for each 32,
/// before it multiplies them by a matrix in `int8` or `int4`. That takes half the instructions, and errs a
/// hundredth as much as the matrix does.
class [[nodiscard]] QuantizedRowsGuard : detail::ScopedValue<bool> {
 public:
  explicit QuantizedRowsGuard(bool enabled);
};

}  // namespace ramet
