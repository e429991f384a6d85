#pragma once

// How a model learns which columns of a table its inputs stand for.

#include <ramet/models/table_embeddings.h>
#include <ramet/train/model_builder.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train {

/// A config's `model` to build from, which also holds what was fitted to a table's columns. Without a table
/// there is none.
std::optional<Json> with_table_columns(const Json& model, const Preprocessing& fitted);

/// The columns of such a `model`, for rows of so many `inputs`. Those of any other data are all numbers.
std::vector<models::TableColumn> table_columns(const Json& model, int64_t inputs);

}  // namespace ramet::train
