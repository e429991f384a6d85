#pragma once

// A table's targets, for a dataset that keeps the rows without one.

#include <ramet/data/table/cells.h>

namespace ramet::data {

/// Marks the rows that `leave_out_unlabeled` removes.
std::vector<bool> unlabeled_rows(const Cells& cells, const TableOptions& options);

/// Each row's standardised number or class. It is NaN in the rows that `unlabeled` marks, and any other row
/// without a target is an `InputError`. `unlabeled` may be empty.
std::vector<double> encoded_targets(const Cells& cells, const ColumnEncoding& encoding,
                                    const TableOptions& options, const std::vector<bool>& unlabeled);

}  // namespace ramet::data
