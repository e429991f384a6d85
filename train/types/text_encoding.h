#pragma once

// The option `encoding` of the data types that read text, and the others of those that read tables.

#include <ramet/io/csv.h>
#include <ramet/train/config/options.h>

namespace ramet::train {

Option encoding_declaration();
/// Empty if the data `section` states none. A name that iconv does not take is an error with its place.
std::string stated_encoding(const Json& section);

/// `encoding`, `separator`, `header` and `decimal`.
Options table_form_declarations();
io::CsvOptions stated_table_form(const Json& section);

}  // namespace ramet::train
