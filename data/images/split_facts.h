#pragma once

// What a split of images may go by.

#include <ramet/data/images/sources.h>
#include <ramet/data/split_kinds.h>
#include <ramet/io/csv.h>

namespace ramet::data {

/// Equal for images with the same labels, or with quantities in the same tenth.
SampleHashes strata_of(const LabeledImages& images);

/// Each image's cell in the column `name` of the table of labels. Without such a column, "folder" gives the
/// name of the folder that the image lies in. Any other name is an `InputError` if it is `needed`.
std::optional<io::Table> column_of_images(const OpenedSource& opened, const SourceOptions& options,
                                          const std::string& name, bool needed);

}  // namespace ramet::data
