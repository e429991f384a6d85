#pragma once

#include <array>
#include <string_view>

namespace ramet {

/// PyTorch's names, in the order of `InterpolateMode`.
inline constexpr std::array<std::string_view, 5> kInterpolateModeNames = {"nearest", "nearest-exact",
                                                                          "linear", "bilinear", "bicubic"};

}  // namespace ramet
