#pragma once

#include <ramet/data/images/targets.h>

namespace ramet::data {

/// A target that is a number. The model gets `(x - mean) / std`.
struct Quantity {
  std::string name = {};
  double mean = 0;
  double std = 1;
  std::string unit = {};
};

/// The `Quantity` under which `values` have a mean of 0 and, unless they are all the same, a deviation of 1.
Quantity fit_quantity(std::string name, std::string unit, std::span<const double> values);

/// Each label is an index into `values`.
std::shared_ptr<const ImageTargets> quantity_targets(std::vector<double> values, const Quantity& quantity);

}  // namespace ramet::data
