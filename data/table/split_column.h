#pragma once

// What a split reads from a table. It goes by the values, however the file spells them. `trained`, which may
// be null, tells how the training file wrote its dates.

#include <ramet/data/split_kinds.h>
#include <ramet/data/table/cells.h>

namespace ramet::data {

/// An empty cell is an `InputError`, and so are dates that do not show which number is the day.
SampleHashes groups_in(const Cells& cells, size_t column, const TableOptions& options,
                       const TableEncoding* trained);
/// A cell that is no number or date is an `InputError`.
std::vector<double> times_in(const Cells& cells, size_t column, const TableOptions& options,
                             const TableEncoding* trained);
/// A stratum for each value, or for each tenth of many different numbers unless they are `classes`.
SampleHashes strata_in(const Cells& cells, size_t column, bool classes);

/// A hash of each row's features. A column that the model does not get has no part in it.
SampleHashes row_hashes(const Cells& cells, const TableOptions& options, const TableEncoding* trained);

}  // namespace ramet::data
