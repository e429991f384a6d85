#pragma once

// The forms in which a table gives labels: one in a cell, several in a cell, or a column for each class.

#include <ramet/io/csv.h>

namespace ramet::data {

class LabelColumns {
 public:
  explicit LabelColumns(io::Table table) : table_(std::move(table)) {}

  /// Takes the columns `stated`, or else the likely ones. The `inputs`, which hold `what`, are none of them.
  void choose_target(const std::vector<std::string>& stated, const std::vector<size_t>& inputs,
                     std::string_view what, std::vector<std::string>& warnings);
  /// These words are labels, though they usually say that a cell is missing.
  void take_as_labels(std::vector<std::string> words) { words_ = std::move(words); }

  const io::Table& table() const { return table_; }
  int64_t size() const { return table_.size(); }
  /// "train.csv: line 7"
  std::string place(int64_t row) const;
  int64_t line(int64_t row) const { return table_.line(row); }
  /// The names of the columns with labels. If there are several, each is a class.
  std::vector<std::string> target() const;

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

 private:
  void guess_target(const std::vector<size_t>& inputs, std::vector<std::string>& warnings);

  std::vector<size_t> target_;
  std::vector<std::string> words_;
  /// Whether -1 says no, as it does in a table that has no 0.
  bool denies_with_minus_ = false;
};

}  // namespace ramet::data
