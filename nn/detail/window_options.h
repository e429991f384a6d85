#pragma once

// What the kinds of convolution share.

#include <ramet/core/check.h>

#include <algorithm>

namespace ramet::nn {

inline bool all_equal(const Dims& values, int64_t expected) {
  return values == Dims::filled(values.size(), expected);
}

/// Checks the options of the class `<stem><dims>d`.
struct WindowOptions {
  std::string_view stem;
  size_t dims;

  Dims per_dimension(std::string_view option, const Dims& values, int64_t least) const {
    RAMET_CHECK(values.size() == 1 || values.size() == dims,
                "{}{}d: {} takes one number, or one for each spatial dimension, got {}", stem, dims, option,
                values);
    RAMET_CHECK(std::ranges::min(values) >= least, "{}{}d: {} must be at least {}, got {}", stem, dims,
                option, least, values);
    return values.size() == 1 ? Dims::filled(dims, values[0]) : values;
  }

  void check_channels(int64_t in_channels, int64_t out_channels, int64_t groups) const {
    RAMET_CHECK(in_channels > 0 && out_channels > 0 && groups > 0,
                "{}{}d: in_channels, out_channels and groups must be positive, got {}, {} and {}", stem, dims,
                in_channels, out_channels, groups);
    RAMET_CHECK(in_channels % groups == 0 && out_channels % groups == 0,
                "{}{}d: groups ({}) must divide in_channels ({}) and out_channels ({})", stem, dims, groups,
                in_channels, out_channels);
  }
};

}  // namespace ramet::nn
