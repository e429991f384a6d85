#pragma once

#include <ramet/data/images/pairing.h>
#include <ramet/io/csv.h>

namespace ramet::data {

/// The column that names the images, among all but those of `labels`; nothing if none names any. Two that fit
/// equally well and name different images are an `InputError`.
std::optional<size_t> find_file_column(const io::Table& table, const ImageFinder& images,
                                       std::span<const size_t> labels);

}  // namespace ramet::data
