#pragma once

#include <ramet/data/images/sources.h>

namespace ramet::data {

/// `open_source` for one with masks. A target is [H, W], and has `kIgnoredPixel` where no class applies.
OpenedSource open_masked(const ImageSource& source, const SourceOptions& options, TargetEncoding& encoding,
                         std::vector<std::string>& warnings);

}  // namespace ramet::data
