#pragma once

#include <ramet/io/csv.h>

namespace ramet::io {

/// Reads as `parse_csv` does, but hands the rows to `take` in tables of a few megabytes, so that a file of
/// any size needs little memory. Each has rows. A last row of totals is kept.
void parse_csv_in_parts(std::string_view bytes, const std::string& name, const CsvOptions& options,
                        const std::function<void(const Table&)>& take);

}  // namespace ramet::io
