#pragma once

// What `check` and `eval` say about the data.

#include <ramet/train/metrics/confusion_matrix.h>

namespace ramet::cli {

/// A table's columns, the classes and the tokenizer, as far as there are any.
std::string preprocessing_text(const train::Preprocessing& preprocessing);

std::string breakdown_text(const train::Breakdown& breakdown);
void add_breakdown(const train::Breakdown& breakdown, train::Json& json);

}  // namespace ramet::cli
