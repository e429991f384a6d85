#pragma once

#include <ramet/train/serving/raw_cells.h>

namespace ramet::train::raw {

/// The columns that the features come from, each once.
std::vector<std::string> column_names(const data::TableEncoding& encoding);

struct ModelInputs {
  /// Of float32 [rows, inputs], with zeros in a row that is not readable.
  Wire values;
  /// Of bool [rows].
  Wire readable;
};

/// `columns` has the cells of each of the `column_names`. Of `options`, the stated formats count.
ModelInputs encode_rows(const onnx::Wires& columns, const data::TableEncoding& encoding,
                        const data::TableOptions& options);

/// The same for columns of [windows, length], and a model whose samples have the `shape` [length, inputs]. A
/// window is readable if all its rows are.
ModelInputs encode_windows(const onnx::Wires& columns, const Dims& shape, const data::TableEncoding& encoding,
                           const data::TableOptions& options);

}  // namespace ramet::train::raw
