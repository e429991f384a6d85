#pragma once

// What the `csv` type declares, stores and shows of columns of dates and of free text.

#include <ramet/data/table.h>
#include <ramet/train/config/options.h>

namespace ramet::train {

Option date_format_declaration();
Options feature_declarations();
void read_feature_options(const Json& section, data::TableOptions& options);

/// How `predict` reads a table's columns, given the `values` of a run's preprocessing.
data::TableEncoding encoding_for_prediction(const Json& fitted);

/// Adds to a feature's entry in the preprocessing, and reads that back.
void store_derivation(const data::ColumnEncoding& feature, Json& entry);
void load_derivation(const Json& entry, data::ColumnEncoding& feature);

/// Whether Ramet 0.1 would misread one of the features.
bool has_derived_features(const data::TableEncoding& encoding);

/// The kind of the column of dates or of text that `feature` comes from, and what was made of it.
std::pair<std::string, std::string> describe_derivation(const data::ColumnEncoding& feature,
                                                        const data::TableEncoding& encoding);

}  // namespace ramet::train
