#pragma once

#include <ramet/data/images/transform.h>
#include <ramet/io/images/mask.h>

namespace ramet::data {

/// Resizes `scores` bilinearly, as PyTorch's `interpolate` does, and gives each pixel the best of the first
/// `classes`. A lone score decides between 0 and 1 by its sign. It holds one row of the scores at a time.
io::Mask likeliest_classes(ImageView<const float> scores, int64_t classes, ImageSize size);

}  // namespace ramet::data
