#pragma once

#include <ramet/train/config/json.h>

namespace ramet::cli {

/// The model and the training that suit a table of so many `rows`, around its `data` section.
train::Json table_config(const train::Json& data, int64_t rows);

}  // namespace ramet::cli
