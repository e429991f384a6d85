#pragma once

#include <ramet/core/ops/layers.h>

#include <array>
#include <string_view>

namespace ramet {

/// PyTorch's names, in the order of `InterpolateMode`.
inline constexpr std::array<std::string_view, 5> kInterpolateModeNames = {"nearest", "nearest-exact",
                                                                          "linear", "bilinear", "bicubic"};

/// Of Keys's cubic kernel, as PyTorch and OpenCV have it.
inline constexpr double kCubicParameter = -0.75;

/// Whether PyTorch steps by the ratio of an axis's sizes, although it was given a factor that was rounded
/// down to that ratio.
constexpr bool ignores_factor(InterpolateMode mode, size_t rank, double ratio) {
  if (mode == InterpolateMode::Nearest) return rank == 2 && (ratio == 1 || ratio == 2);
  return mode != InterpolateMode::NearestExact && mode != InterpolateMode::Bicubic && ratio == 1;
}

}  // namespace ramet
