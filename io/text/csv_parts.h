#pragma once

#include <ramet/io/csv.h>

namespace ramet::io {

/// Reads as `parse_csv` does, but hands the rows to `take` in tables of a few megabytes, so that a file of
/// any size needs little memory. Each has rows. A last row of totals is kept.
void parse_csv_in_parts(std::string_view bytes, const std::string& name, const CsvOptions& options,
                        const std::function<void(const Table&)>& take);

// What `parse_csv` does that holds for a table in any format.

/// Refuses a table that would have so many bytes as a CSV file, if those are too many to hold.
void check_table_size(size_t size, const std::string& name);
/// Removes a last row that is labelled as one of totals. The table has rows.
void leave_out_totals(Table& table);

}  // namespace ramet::io
