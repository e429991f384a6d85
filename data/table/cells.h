#pragma once

#include <ramet/data/table.h>

#include <cmath>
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
  bool has_marks() const { return needs_point || needs_comma || ambiguous; }
  /// The decimal mark that some number needs, unless others need the other one.
  std::optional<char> needed_mark() const {
    if (needs_point.has_value() == needs_comma.has_value()) return std::nullopt;
    return needs_point ? '.' : ',';
  }
};

struct Numbers {
  std::vector<double> values;  ///< For each row; NaN where the cell is missing.
  std::string unit;
};

/// Finds the columns of a table, and reads their cells.
class Cells {
 public:
  /// `table` must outlive it. `trained` tells how the training file wrote its numbers.
  Cells(const io::Table& table, const TableOptions& options, const TableEncoding* trained = nullptr);

  const io::Table& table() const { return table_; }
  size_t find(const std::string& name) const;
  std::vector<size_t> find(const std::vector<std::string>& names) const;
  const Census& census(size_t column) const;
  Numbers numbers(size_t column) const;
  /// The decimal mark of a column of numbers; none if nothing shows it and it makes no difference.
  std::optional<char> decimal_mark(size_t column) const;

  /// "data.csv: column "age""
  std::string place(size_t column) const;
  /// Throws "data.csv: line 7, column "age": "x" <problem>".
  [[noreturn]] void reject(int64_t row, size_t column, std::string_view problem) const;

 private:
  struct Marks {
    bool points = false;
    bool commas = false;
  };

  /// By any column of numbers.
  Marks marks_needed() const;
  std::vector<size_t> columns_named(const std::string& name) const;
  std::optional<char> trained_mark(size_t column) const;
  bool contradicts_training() const;

  const io::Table& table_;
  std::optional<char> decimal_;
  std::optional<char> trained_separator_;
  std::unordered_map<size_t, char> trained_marks_;  ///< By column.
  std::unordered_multimap<std::string, size_t> by_loose_name_;
  mutable std::vector<std::optional<Census>> censuses_;
  mutable std::optional<Marks> marks_needed_;
  mutable std::optional<bool> contradicts_training_;
};

/// The one spelling of a cell as a category: accents composed, plain spaces, and "3" for "3.0".
std::string category_name(std::string_view cell);

/// Whether a difference is no more than a few sums leave in `number`, as between 0.3 and 0.1 + 0.2.
inline bool is_rounding(double difference, double number) {
  return std::abs(difference) <= 0x1p-46 * std::abs(number);
}

/// Whether so many of a column's texts differ that a model could only learn them by heart.
inline bool looks_like_identifiers(size_t distinct, size_t cells) {
  return distinct > 20 && 2 * distinct > cells;
}

/// The words such as "NA" that make cells of the column count as missing, in the order that they first
/// appear.
std::vector<std::string> missing_words(const io::Table& table, size_t column);

/// Whether a word for a missing cell is more likely one of the column's texts: "None" beside "Mild", "-"
/// beside "+", or "NA" beside other codes of two capitals.
bool has_missing_word_as_text(const io::Table& table, size_t column, const std::vector<std::string>& words);

/// Cut short if it is long.
std::string in_quotes(std::string_view text);

}  // namespace ramet::data
