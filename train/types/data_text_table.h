#pragma once

#include <ramet/data/texts/text_targets.h>
#include <ramet/train/types.h>

namespace ramet::train {

inline constexpr const char* kTextTable = "text_table";

void add_text_table_data(DataRegistry& types);

/// Gives `fitted`, which has its tokenizer, all that a run on `section` would, and returns what the batches
/// of that run would hold. It reads no file. `targets` is null for none.
data::DatasetInfo assume_text_table(const Json& section, const data::TextTargetEncoding* targets,
                                    Preprocessing& fitted);

}  // namespace ramet::train
