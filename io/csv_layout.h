#pragma once

#include <ramet/io/csv.h>

namespace ramet::io {

struct CsvLayout {
  char separator = ',';
  /// The records above the table, such as a title.
  size_t preamble = 0;
  bool has_header = true;
};

/// Works out from the first records of `text` what `options` leave open.
CsvLayout find_layout(std::string_view text, const CsvOptions& options);

}  // namespace ramet::io
