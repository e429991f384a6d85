#pragma once

// A table with the names of images, and their labels.

#include <ramet/data/images/pairing.h>
#include <ramet/data/images/sources.h>
#include <ramet/data/table/label_columns.h>

namespace ramet::data {

class LabelTable : public LabelColumns {
 public:
  /// Finds the columns that `options` leaves open.
  LabelTable(std::string_view bytes, const std::string& name, const SourceOptions& options,
             const ImageFinder& images, std::vector<std::string>& warnings);

  std::string_view file(int64_t row) const { return table_.cell(row, file_column_); }
  /// The name of a column that puts some of `rows` in training, and others in validation or a test.
  std::optional<std::string> mixed_parts(std::span<const int64_t> rows) const;

 private:
  size_t file_column_ = 0;
};

}  // namespace ramet::data
