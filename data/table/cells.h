#pragma once

#include <ramet/data/table.h>

#include <unordered_map>

namespace ramet::data {

/// What the cells of a column that are not missing look like.
struct Census {
  int64_t numbers = 0;
  int64_t texts = 0;
  /// A row whose cell is a number only with a decimal point, one for the comma, and one like "1,234".
  std::optional<int64_t> needs_point;
  std::optional<int64_t> needs_comma;
  std::optional<int64_t> ambiguous;

  bool is_numeric() const { return numbers > texts; }
};

struct Numbers {
  std::vector<double> values;  ///< For each row; NaN where the cell is missing.
  std::string unit;
};

/// Finds the columns of a table, and reads their cells.
class Cells {
 public:
  /// `table` must outlive it.
  Cells(const io::Table& table, const TableOptions& options);

  const io::Table& table() const { return table_; }
  size_t find(const std::string& name) const;
  std::vector<size_t> find(const std::vector<std::string>& names) const;
  const Census& census(size_t column) const;
  Numbers numbers(size_t column) const;

  /// "data.csv: column "age""
  std::string place(size_t column) const;
  /// Throws "data.csv: line 7, column "age": "x" <problem>".
  [[noreturn]] void reject(int64_t row, size_t column, std::string_view problem) const;

 private:
  char decimal_mark(size_t column) const;

  const io::Table& table_;
  std::optional<char> decimal_;
  std::unordered_multimap<std::string, size_t> by_loose_name_;
  mutable std::vector<std::optional<Census>> censuses_;
};

/// The one spelling of a cell as a category: accents composed, plain spaces, and "3" for "3.0".
std::string category_name(std::string_view cell);

/// Whether so many of a column's texts differ that a model could only learn them by heart.
inline bool looks_like_identifiers(size_t distinct, size_t cells) {
  return distinct > 20 && 2 * distinct > cells;
}

/// Cut short if it is long.
std::string in_quotes(std::string_view text);

}  // namespace ramet::data
