#pragma once

// Numbers as people and spreadsheets write them in the cells of a table.

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ramet::io {

struct NumberText {
  double value = 0;
  /// A currency sign, "%", or a word after a space. It leaves `value` as written.
  std::string unit = {};
};

/// Reads such as "-1.5e3", "1,234.5", "1 234", "(12)", "$12", "12%" and "12 kg". `decimal` is '.' or ',', and
/// the other one may stand between groups of three digits. `text` is UTF-8 without spaces around it.
std::optional<NumberText> parse_number(std::string_view text, char decimal);

/// Whether a cell is empty or says that it has no value, as "NA" and "?" do.
bool is_missing(std::string_view text);
std::span<const std::string_view> missing_cells();

}  // namespace ramet::io
