#pragma once

// Checks of the options that several kinds of dataset have. Messages start with `source`.

#include <ramet/data/augment.h>

namespace ramet::data {

/// Returns `dtype`, which must be one that batches have for values.
DType checked_value_dtype(DType dtype);
void check_normalize(const Normalize& normalize, int64_t channels, const std::string& source);
void check_augment(const Augment& augment);
/// With room for the rounding of whatever computed it in float32.
inline bool is_probability(double value) { return value >= -1e-6 && value <= 1 + 1e-6; }
/// For data whose classes are known by name, whether or not each has a sample.
void check_class_count(const std::string& source, int64_t classes, const Limits& limits);

}  // namespace ramet::data
