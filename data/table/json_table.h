#pragma once

#include <ramet/io/parquet/parquet.h>

namespace ramet::data {

/// Hands the lines of a JSON Lines file to `take`, in tables of a few megabytes that all have rows. The
/// columns are the keys so far, in the order of their first use. One that turns out to be `unread` keeps its
/// place.
void read_json_rows(std::string_view bytes, const std::string& name, const std::string& encoding,
                    const io::CellRules& rules, const std::function<void(const io::Table&)>& take);

}  // namespace ramet::data
