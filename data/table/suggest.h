#pragma once

#include <ramet/data/table.h>

namespace ramet::data {

/// Options for a table that nobody has described yet: the target unless it is given, the columns that only
/// identify a row, and those of numbered categories. `remarks` gets a sentence for each such column.
TableOptions suggest_options(const io::Table& table, const std::optional<std::string>& target,
                             std::vector<std::string>& remarks);

}  // namespace ramet::data
