#pragma once

#include <ramet/io/csv.h>
#include <ramet/train/serving/text_output.h>
#include <ramet/train/types.h>

namespace ramet::train {

/// Whether a sample of the output fits in a row of a table.
bool fits_table(const Output& output);
/// The probabilities or values in those rows, as float64 on the CPU.
Tensor table_numbers(const Output& output, const Tensor& result);

/// The CSV file of `predict`. The columns of several outputs start with their names, and one that does not
/// fit is left out. The columns that are kept from the input come before them.
class PredictionTable {
 public:
  /// `outputs` and `inputs` must outlive it. `dtype` is that of the model.
  PredictionTable(const std::filesystem::path& path, const std::vector<Output>& outputs,
                  const PredictionInputs& inputs, DType dtype);

  /// The next samples, as the model gave them.
  void append(const std::vector<Tensor>& results);
  void commit() { file_.commit(); }

 private:
  std::string input_cells(int64_t sample) const;

  TextOutput file_;
  const std::vector<Output>& outputs_;
  const PredictionInputs& inputs_;
  const io::Table* kept_;
  DType dtype_;
  int64_t written_ = 0;
};

}  // namespace ramet::train
