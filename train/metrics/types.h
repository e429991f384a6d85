#pragma once

// The built-in metrics, by what they have in common.

#include <ramet/train/metric.h>

#include <cmath>

namespace ramet::train {

void add_class_metrics(MetricRegistry& metrics);
void add_ranking_metrics(MetricRegistry& metrics);
void add_value_metrics(MetricRegistry& metrics);

/// The `finish` of terms that are a sum and a count.
inline double quotient(const Tensor& terms) {
  const std::vector<double> sums = terms.to_vector<double>();
  return sums[1] > 0 ? sums[0] / sums[1] : NAN;
}

/// Such terms.
Tensor sum_and_count(const Tensor& sum, const Tensor& count);

}  // namespace ramet::train
