#pragma once

// What the built-in data types share.

#include <ramet/train/types.h>

namespace ramet::train {

void add_text_data(DataRegistry& types);

/// `train`, `validation` and `shuffle`, for data that `source` names.
Options source_options(const ValueTypePtr& source, const std::string& train_help,
                       const std::string& validation_help);

/// The share of the training data that `validation` asks for, or 0.
double held_out_share(const Json& section);
/// What `validation` names, or null if it is a share or absent.
const Json* validation_source(const Json& section);

}  // namespace ramet::train
