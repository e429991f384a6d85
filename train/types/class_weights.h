#pragma once

// Weights of classes that a config gives by name, or leaves to the data.

#include <ramet/train/config/options.h>
#include <ramet/train/loss.h>

namespace ramet::train {

/// A list, an object of class names, or "balanced".
ValueTypePtr class_weights_type();
/// A number, a list or "balanced".
ValueTypePtr positive_weights_type();

/// Whether a value of one of those types is yet to be turned into numbers.
inline bool is_unsettled(const Json& weights) { return weights.is_string() || weights.is_object(); }

/// Replaces such values in a config's `loss` by lists, so that a run stores the numbers. `train` may be null.
void settle_class_weights(Json& loss, const LossContext& context, const data::Limits& limits,
                          const std::vector<std::string>& class_names, const data::Dataset* train);

}  // namespace ramet::train
