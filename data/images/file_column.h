#pragma once

#include <ramet/data/images/pairing.h>
#include <ramet/io/csv.h>

namespace ramet::data {

/// The column that names the images, among all but those of `labels`; nothing if none names any. Two that fit
/// equally well and name different images are an `InputError`.
std::optional<size_t> find_file_column(const io::Table& table, const ImageFinder& images,
                                       std::span<const size_t> labels);

/// Whether it is the first column and has no name in the header, as pandas and R write their row numbers.
bool is_index_column(const io::Table& table, size_t column);

}  // namespace ramet::data
