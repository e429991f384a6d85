#pragma once

// What tells the rows of a table apart in the output of `predict`: their numbers, and the columns in `keep`.

#include <ramet/io/csv.h>
#include <ramet/train/types.h>

namespace ramet::train {

Option keep_declaration();
/// Whether the type of the data `section` has that option.
bool can_keep_columns(const Json& section);

/// Serves as `PredictionInputs::key`.
class RowKeys {
 public:
  explicit RowKeys(const Json& section);

  /// Takes the next rows of the input.
  void add(const io::Table& part);
  std::string operator()(int64_t row) const { return std::to_string(row + 1); }
  /// The kept columns of `inputs`, with a row for each sample. Null if there are none.
  static const io::Table* kept_of(const PredictionInputs& inputs);

 private:
  std::vector<std::string> names_;
  std::vector<size_t> columns_;
  std::shared_ptr<io::Table> kept_;
};

}  // namespace ramet::train
