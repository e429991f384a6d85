#pragma once

#include <ramet/io/csv.h>

namespace ramet::io {

struct CsvLayout {
  char separator = ',';
  /// The records above the table, such as a title.
  size_t preamble = 0;
  bool has_header = true;
  /// Whether each row starts with its name, for which the header has no cell. R's `write.table` writes that.
  bool has_row_names = false;
};

/// Works out from the first records of `text` what `options` leave open.
CsvLayout find_layout(std::string_view text, const CsvOptions& options);

/// Whether a cell says "Total", "Sum" or the like.
bool is_label_of_totals(std::string_view cell);

}  // namespace ramet::io
