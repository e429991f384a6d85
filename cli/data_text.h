#pragma once

// What `check` and `eval` say about the data.

#include <ramet/train/metrics/validation.h>
#include <ramet/train/types.h>

namespace ramet::cli {

std::string description_text(const train::DataDescription& description);

/// What an evaluation found beyond its one line of scores.
std::string details_text(const train::Evaluation& evaluation);
void add_class_results(const train::Evaluation& evaluation, train::Json& json);

/// A line with the scores of the naive forecast on `validation`, if that is made of windows; else nothing.
/// They are added to `json` too.
std::string baseline_text(const data::DatasetPtr& validation, train::Json* json = nullptr);

}  // namespace ramet::cli
