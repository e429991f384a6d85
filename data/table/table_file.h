#pragma once

// Tables in any of their formats: CSV and JSON Lines, either plain or compressed, and Parquet.

#include <ramet/io/csv.h>

namespace ramet::data {

/// A column of lists, records or bytes is left out with a warning, or is empty if it is among the `ignored`.
io::Table read_table(const std::filesystem::path& path, const io::CsvOptions& form,
                     const std::vector<std::string>& ignored = {});

/// A list, as of labels, becomes its JSON.
io::Table parse_table(std::string_view bytes, const std::string& name, const io::CsvOptions& form);

/// Likewise, but hands the rows to `take` in tables of a few megabytes that all have rows. A later one may
/// have more columns at its end. Those that are the `texts` must not hold lists.
void read_rows(std::string_view bytes, const std::string& name, const io::CsvOptions& form,
               const std::vector<std::string>& texts, const std::function<void(const io::Table&)>& take);

}  // namespace ramet::data
