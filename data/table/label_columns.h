#pragma once

// The forms in which a table gives labels: one in a cell, several in a cell, a column for each class, or a
// number.

#include <ramet/data/table/cells.h>

namespace ramet::data {

/// A target that is a number. The model gets `(x - mean) / std`.
struct Quantity {
  std::string name = {};
  double mean = 0;
  double std = 1;
  std::string unit = {};
};

/// The `Quantity` under which `values` have a mean of 0 and, unless they are all the same, a deviation of 1.
Quantity fit_quantity(std::string name, std::string unit, std::span<const double> values);

/// Whether it is the first column and has no name in the header, as pandas and R write their row numbers.
bool is_index_column(const io::Table& table, size_t column);

/// Such as "label". `key` is as `loose_key` spells it.
bool is_usual_name_of_labels(std::string_view key);

class LabelColumns {
 public:
  explicit LabelColumns(io::Table table, std::optional<char> decimal = {})
      : table_(std::move(table)), decimal_(decimal) {}

  /// Takes the columns `stated`, or else the likely ones. The `inputs`, which hold `what`, are none of them.
  void choose_target(const std::vector<std::string>& stated, const std::vector<size_t>& inputs,
                     std::string_view what, std::vector<std::string>& warnings);

  const io::Table& table() const { return table_; }
  int64_t size() const { return table_.size(); }
  /// "train.csv: line 7"
  std::string place(int64_t row) const;
  int64_t line(int64_t row) const { return table_.line(row); }
  /// The names of the columns with labels. If there are several, each is a class.
  std::vector<std::string> target() const;

  /// Whether the target is one column of numbers, not all of them whole.
  bool has_fractions() const;
  /// The target of each row, as a quantity.
  Numbers numbers() const;
  /// Throws if those are in another unit than `quantity`.
  void require_unit(const Numbers& numbers, const Quantity& quantity) const;

  /// Makes labels of words such as "None" that are among `classes` or, if there are none yet, seem to be.
  void take_words_as_labels(const std::vector<std::string>& classes);
  /// Whether a cell is such as ["a", "b"], which can only mean several labels.
  bool lists_several_names() const;
  /// What seems to stand between several labels in a cell; empty if nothing does.
  std::string likely_separator(bool expects_several) const;
  /// Nothing if the cell is missing.
  std::optional<std::vector<std::string>> labels(int64_t row, std::string_view separator) const;
  /// Those of these rows. Columns keep their order, and numbers go by their values.
  std::vector<std::string> find_classes(std::span<const int64_t> rows, std::string_view separator,
                                        bool multi_label, std::vector<std::string>& warnings) const;
  /// Where each class has a column, one without would seem never to hold.
  void require_columns(const std::vector<std::string>& classes) const;

 protected:
  io::Table table_;
  std::vector<size_t> target_;

 private:
  void guess_target(const std::vector<size_t>& inputs, std::vector<std::string>& warnings);

  std::optional<char> decimal_;
  std::vector<std::string> label_words_;
  /// Whether -1 says no, as it does in a table that has no 0.
  bool denies_with_minus_ = false;
  /// Whether an empty cell does, in a table where nothing else says no.
  bool denies_with_blank_ = false;
};

}  // namespace ramet::data
