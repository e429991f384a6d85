#pragma once

// The nodes by which an exported graph reads a table's cells from their text. Each either gives what
// `data::table_dataset` gives, or marks the cell as one that it cannot read.

#include <ramet/data/table.h>
#include <ramet/onnx/text.h>

namespace ramet::train::raw {

using onnx::Texts;
using onnx::Wire;

/// Each wire has one entry for each row.
struct ReadCells {
  /// Of float64 for numbers. For categories it is the index, or -1.
  Wire values;
  Wire missing;
  Wire readable;
};

/// `regex` with any white space around it, which a table's reader drops.
std::string padded(const std::string& regex);
/// Any of these `words`, which may be none.
Wire is_among(const Texts& cells, std::span<const std::string_view> words);

struct NumberSpelling {
  std::string unit;
  /// Without one it is the point, and a cell such as "1.234" cannot be read.
  std::optional<char> decimal;

  auto operator<=>(const NumberSpelling&) const = default;
};
ReadCells read_numbers(const Texts& cells, const NumberSpelling& spelling);

ReadCells read_categories(const Texts& cells, const data::ColumnEncoding& feature);

/// The feature's part of each date. A weekday is an index among its categories.
ReadCells read_dates(const Texts& cells, const data::ColumnEncoding& feature,
                     const std::vector<std::string>& stated_formats);

/// The inputs of a column of free text, as float32 [rows, buckets]. Any cell can be read.
Wire read_words(const Texts& cells, const data::ColumnEncoding& feature);

}  // namespace ramet::train::raw
