#pragma once

#include <ramet/data/table.h>

namespace ramet::data {

/// Centres a fitted column of numbers on the median of its training rows, and gives it the edges of at
/// most so many `bins`, which hold about as many of those rows each. A missing cell of `column` is NaN.
void fit_bins(ColumnEncoding& encoding, std::span<const double> column, std::span<const int64_t> train_rows,
              int64_t bins);

}  // namespace ramet::data
