#pragma once

#include <ramet/io/csv.h>

namespace ramet::data {

/// Hands the rows of a CSV or JSON Lines file to `take`, in tables of a few megabytes that all have rows. The
/// columns of JSON Lines are the keys of its first lines. Under those that are the `texts`, a list or an
/// object is an `InputError`; under any other it becomes its JSON.
void read_rows(std::string_view bytes, const std::string& name, const io::CsvOptions& form,
               const std::vector<std::string>& texts, const std::function<void(const io::Table&)>& take);

}  // namespace ramet::data
