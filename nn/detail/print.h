#pragma once

// Values as Python spells them, for `extra_repr`.

#include <ramet/core/dims.h>

namespace ramet::nn {

inline const char* repr(bool value) { return value ? "True" : "False"; }
/// "(3, 3)", "(3,)"
std::string repr_tuple(const Dims& values);
/// A single value as a number, several as a tuple.
std::string repr(const Dims& values);

}  // namespace ramet::nn
