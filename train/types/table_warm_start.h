#pragma once

#include <ramet/data/table.h>
#include <ramet/train/types/warm_start.h>

namespace ramet::train {

/// The encoding of `table` for a run that starts from weights that were trained with `kept`. Columns are
/// matched by name. What the weights cannot use is added to `warnings`, and what they cannot do without is an
/// `InputError`.
data::TableEncoding warm_start_encoding(const WarmStart& start, data::TableEncoding kept,
                                        const io::Table& table, std::span<const int64_t> train_rows,
                                        const data::TableOptions& options,
                                        std::vector<std::string>& warnings);

}  // namespace ramet::train
