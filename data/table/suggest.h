#pragma once

#include <ramet/data/table.h>

namespace ramet::data {

/// Options for a table that nobody has described yet: the target unless it is given, the columns that only
/// identify a row, those of dates and of free text, and those whose cells are categories though they look
/// like numbers or missing. `remarks` gets a sentence for each such column.
TableOptions suggest_options(const io::Table& table, const std::optional<std::string>& target,
                             std::vector<std::string>& remarks);

/// Whether a column of numbers, fitted to so many rows, lacks enough cells for that to tell the model
/// something.
bool needs_missing_indicators(const TableEncoding& encoding, int64_t rows);

}  // namespace ramet::data
