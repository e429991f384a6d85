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
  /// Of samples that are windows over the rows.
  struct Windows {
    int64_t ahead = 0;
    int64_t steps = 1;
    /// Where each ends in the input, from 0.
    std::vector<int64_t> last_rows = {};
  };

  explicit RowKeys(const Json& section);
  /// `add` then takes the windows' last rows.
  RowKeys(std::vector<std::string> kept, Windows windows);

  /// Takes the next rows of the input.
  void add(const io::Table& part);
  std::string operator()(int64_t sample) const;
  /// The kept columns of `inputs`, with a row for each sample. Null if there are none.
  static const io::Table* kept_of(const PredictionInputs& inputs);
  /// For the windows of `inputs`, how far ahead each of a sample's targets lies: "+1", "+2" and so on. Empty
  /// where the one target is the row's own.
  static std::vector<std::string> step_names(const PredictionInputs& inputs);

 private:
  std::vector<std::string> names_;
  std::vector<size_t> columns_;
  std::shared_ptr<io::Table> kept_;
  std::optional<Windows> windows_;
};

}  // namespace ramet::train
