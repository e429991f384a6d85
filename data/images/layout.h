#pragma once

// The ways in which datasets with a table of labels, or with masks, are usually laid out.

#include <ramet/data/images/sources.h>

namespace ramet::data {

struct ImageLayout {
  ImageSource train;
  std::optional<ImageSource> validation = {};
};

/// `path` is the folder that holds it all, or the table in such a folder. Nothing if it has neither masks nor
/// a table, or if its subfolders seem to be classes.
std::optional<ImageLayout> find_image_layout(const std::filesystem::path& path);

}  // namespace ramet::data
