#pragma once

#include <ramet/data/images/targets.h>
#include <ramet/data/table/label_columns.h>

namespace ramet::data {

/// Each label is an index into `values`.
std::shared_ptr<const ImageTargets> quantity_targets(std::vector<double> values, const Quantity& quantity);

}  // namespace ramet::data
