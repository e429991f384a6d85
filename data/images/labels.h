#pragma once

#include <ramet/data/images/sources.h>

namespace ramet::data {

/// As `OpenedSource`, but the images are not verified yet.
struct MatchedLabels {
  LabeledImages images;
  Unmatched unmatched = {};
  std::vector<std::string> target = {};
};

/// For a source without masks.
MatchedLabels match_labels(const ImageSource& source, const SourceOptions& options, TargetEncoding& encoding,
                           std::vector<std::string>& warnings);

/// Gives `images` the labels of a table that has these bytes.
MatchedLabels match_table(ImageListing images, std::string_view table, const std::string& name,
                          const SourceOptions& options, TargetEncoding& encoding,
                          std::vector<std::string>& warnings);

}  // namespace ramet::data
