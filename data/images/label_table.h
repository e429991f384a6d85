#pragma once

// The forms in which a table gives the labels of images.

#include <ramet/data/images/pairing.h>
#include <ramet/data/images/sources.h>
#include <ramet/data/table/cells.h>

namespace ramet::data {

class LabelTable {
 public:
  /// Finds the columns that `options` leaves open.
  LabelTable(std::string_view bytes, const std::string& name, const SourceOptions& options,
             const ImageFinder& images, std::vector<std::string>& warnings);

  const io::Table& table() const { return table_; }
  int64_t size() const { return table_.size(); }
  /// "train.csv: line 7"
  std::string place(int64_t row) const;
  int64_t line(int64_t row) const { return table_.line(row); }
  std::string_view file(int64_t row) const { return table_.cell(row, file_column_); }
  /// The names of the columns with labels. If there are several, each is a class.
  std::vector<std::string> target() const;

  /// Whether the target is one column of numbers, not all of them whole.
  bool has_fractions() const;
  /// The target of each row, as a quantity.
  Numbers numbers() const;
  /// The name of a column that puts some of `rows` in training, and others in validation or a test.
  std::optional<std::string> mixed_parts(std::span<const int64_t> rows) const;

  /// Makes labels of words such as "None" that are among `classes` or, if there are none yet, seem to be.
  void take_words_as_labels(const std::vector<std::string>& classes);
  /// What seems to stand between several labels in a cell; empty if nothing does.
  std::string likely_separator(bool expects_several) const;
  /// Nothing if the cell is missing.
  std::optional<std::vector<std::string>> labels(int64_t row, std::string_view separator) const;

 private:
  void choose_target(const SourceOptions& options, std::vector<std::string>& warnings);

  io::Table table_;
  std::optional<char> decimal_;
  size_t file_column_ = 0;
  std::vector<size_t> target_;
  /// Whether -1 says no, as it does in a table that has no 0.
  bool denies_with_minus_ = false;
  /// Whether an empty cell does, in a table where nothing else says no.
  bool denies_with_blank_ = false;
  std::vector<std::string> label_words_;
};

}  // namespace ramet::data
