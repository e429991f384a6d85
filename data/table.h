#pragma once

// Datasets over a table: numbers are standardised, and text becomes one input for each category. Whatever is
// filled in, left out or doubtful is added to `warnings`. A cell that does not fit its column is an
// `InputError` with the line and the column.

#include <ramet/data/arrays.h>
#include <ramet/io/csv.h>

namespace ramet::data {

/// A name that no column has exactly finds one that differs only in case, spaces and underscores.
struct TableOptions {
  /// Without one, as for prediction, every target is 0.
  std::string target = {};
  /// By default all columns but the target and those in `ignore`.
  std::vector<std::string> features = {};
  std::vector<std::string> ignore = {};
  /// Columns that are categories even if they look like numbers. Only their empty cells count as missing.
  std::vector<std::string> categorical = {};
  /// '.' or ','; by default worked out.
  std::optional<char> decimal = {};
  /// `Auto` takes text, and whole numbers that repeat and have at most 20 values, as classes.
  Meaning targets = Meaning::Auto;
  DType dtype = kFloat32;
  /// Gives each column of numbers that has missing cells in training a second input, which is 1 for them.
  bool missing_indicators = false;
  /// A target of numbers must lie in [0, 1], and is not standardised.
  bool probability_targets = false;
  /// Columns of dates or times. Each gives several features: a trend, and the cycles that training covers.
  std::vector<std::string> dates = {};
  /// Such as "DD/MM/YYYY", which decides on all dates that look like it; by default worked out.
  std::vector<std::string> date_formats = {};
  /// Columns of free text. Each gives counts of its words, in at most `word_buckets` inputs.
  std::vector<std::string> text = {};
  int64_t word_buckets = 1024;
  /// If above 0, each feature of numbers gets the `edges` of at most so many quantile bins.
  int64_t bins = 0;
  /// Treats the target's column as any other in choosing features, for a model that gets only earlier rows.
  bool target_may_be_feature = false;
};

/// How the training file wrote a column of dates.
struct DateSpelling {
  /// As in `TableOptions::date_formats`.
  std::vector<std::string> formats = {};
  bool clock_only = false;
  /// Times without a zone, and times at an offset from UTC. A column never has both.
  bool has_local_times = false;
  bool has_offsets = false;
};

/// What one feature takes from a column of dates.
struct DateEncoding {
  /// "trend", "year_sin", "year_cos", "day_of_month", "weekday", "day_sin" or "day_cos".
  std::string part = {};
  DateSpelling spelling = {};
  /// Of the training rows, in seconds since 1970.
  double first = 0;
  double last = 0;
};

struct ColumnEncoding {
  std::string name = {};
  /// None for a column of numbers. An empty one stands for a missing cell.
  std::vector<std::string> categories = {};
  double mean = 0;
  double std = 1;
  std::string unit = {};
  int64_t missing = 0;  ///< Among the training rows.
  /// The decimal mark that the training file showed. It decides on cells such as "150.000" in other files.
  std::optional<char> decimal = {};
  /// A feature that had one value in training. The model always gets that one, since it has learnt no other.
  bool constant = false;
  /// Whether a second input is 1 for a missing number, and 0 for any other.
  bool missing_indicator = false;
  /// Set if the number or the category is derived from the dates in the column `name`.
  std::optional<DateEncoding> date = {};
  /// For a column of free text: the words that count, the commonest first, and the inputs that they share.
  std::vector<std::string> words = {};
  int64_t buckets = 0;
  /// Of a number's bins, in the scale that the model gets. With them, `mean` holds the median.
  std::vector<double> edges = {};

  bool is_text() const { return buckets > 0; }
  bool is_numeric() const { return categories.empty() && !is_text(); }
};

struct TableEncoding {
  std::vector<ColumnEncoding> features = {};
  ColumnEncoding target = {};
  /// Of the training file.
  std::optional<char> separator = {};
};

/// Statistics and categories come from `train_rows` alone. The kind of each column and the list of classes
/// come from all rows, so they do not depend on what is held out.
TableEncoding fit_table(const io::Table& table, std::span<const int64_t> train_rows,
                        const TableOptions& options, std::vector<std::string>& warnings);

/// One sample a row. Columns are found by name, and any others are not read. A missing number becomes the
/// mean, and an unknown category sets none of its column's inputs.
DatasetPtr table_dataset(const io::Table& table, const TableEncoding& encoding, const TableOptions& options,
                         std::vector<std::string>& warnings);

/// Removes the rows that have no target, which `table_dataset` refuses.
void leave_out_unlabeled(io::Table& table, const TableOptions& options);

}  // namespace ramet::data
