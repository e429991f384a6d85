#pragma once

// Images whose pixels are labels, which no decoder may scale, blend or convert.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::io {

/// A number below `kMaskColor`, `kMaskColor` plus 0xRRGGBB, or `kMaskTransparent`. A grey counts as its
/// number, so that a mask means the same whether it was saved in grey or in colour.
using MaskValue = uint32_t;
inline constexpr MaskValue kMaskColor = 1 << 24;
inline constexpr MaskValue kMaskTransparent = 1 << 25;

constexpr MaskValue mask_color(uint8_t red, uint8_t green, uint8_t blue, uint8_t alpha = UINT8_MAX) {
  if (alpha <= UINT8_MAX / 2) return kMaskTransparent;
  return red == green && green == blue ? red : kMaskColor | red << 16 | green << 8 | blue;
}

struct Mask {
  int64_t height = 0;
  int64_t width = 0;
  /// Rows from the top. With a palette, they are indices into it.
  std::vector<MaskValue> values = {};
  std::vector<MaskValue> palette = {};
  /// Whether its compression changes values.
  bool is_lossy = false;
  /// What its EXIF data said, from 1 to 8.
  int orientation = 1;
};

/// Takes the formats of `decode_image`, and turns the mask upright as that does.
Mask decode_mask(std::string_view bytes, const std::string& name);

/// Whether `encode_mask` wrote this file.
bool is_own_mask(std::string_view bytes);

/// A PNG file from which `decode_mask` gives `mask` again. Its type is the least that holds `largest`, which
/// is among the palette's colours or else the values. Numbers have at most 16 bits, or 8 beside colours.
std::string encode_mask(const Mask& mask, MaskValue largest);

}  // namespace ramet::io
