#pragma once

// Parquet files, read by Apache Arrow. That brings a hundred libraries along, so it lies behind a library of
// its own. A broken file, or one that expands too far, is an `InputError` that starts with its name.

#include <ramet/io/csv.h>

namespace ramet::io {

/// Text may start with these letters too, but it has no zero byte. An encrypted file starts with the second.
inline bool is_parquet(std::string_view bytes) {
  return (bytes.starts_with("PAR1") || bytes.starts_with("PARE")) &&
         bytes.find('\0') != std::string_view::npos;
}

/// How values that have types, as in Parquet and JSON, become the cells of a table.
struct CellRules {
  /// Columns that keep the spaces around their texts, and that must not hold lists.
  std::vector<std::string> texts = {};
  /// Whether a list, as of labels, becomes its JSON. Otherwise its column is `unread`.
  bool keeps_lists = false;
};

class ParquetReader {
 public:
  virtual ~ParquetReader() = default;

  /// Hands the rows to `take` in tables of a few megabytes that all have rows. A value is spelt as pandas and
  /// DuckDB write it to a CSV file, and a missing one is empty. An index of pandas comes first if it has a
  /// name, and is left out if not.
  virtual void read_rows(std::string_view bytes, const std::string& name, const CellRules& rules,
                         const std::function<void(const Table&)>& take) const = 0;
  /// A line with an object for each row.
  virtual std::string json_lines(std::string_view bytes, const std::string& name) const = 0;
};

/// Loads the library on the first call, for the file `name`.
const ParquetReader& parquet_reader(const std::string& name);

/// The library's entry point.
using StartParquet = const ParquetReader* (*)();
inline constexpr const char* kStartParquetSymbol = "ramet_start_parquet";

}  // namespace ramet::io
