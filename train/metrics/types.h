#pragma once

// The built-in metrics, by what they have in common.

#include <ramet/train/metric.h>

#include <cmath>

// Each names a file in this folder, which defines `add_NAME`.
#define RAMET_BUILT_IN_METRICS(X) \
  X(class_metrics)                \
  X(ranking_metrics)              \
  X(value_metrics)

namespace ramet::train {

#define RAMET_DECLARE(name) void add_##name(MetricRegistry& metrics);
RAMET_BUILT_IN_METRICS(RAMET_DECLARE)
#undef RAMET_DECLARE

/// The `finish` of terms that are a sum and a count.
inline double quotient(const Tensor& terms) {
  const std::vector<double> sums = terms.to_vector<double>();
  return sums[1] > 0 ? sums[0] / sums[1] : NAN;
}

/// Such terms.
Tensor sum_and_count(const Tensor& sum, const Tensor& count);

}  // namespace ramet::train
