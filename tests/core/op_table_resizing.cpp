// Transposed convolutions and interpolation.

#include "core/op_table.h"

namespace ramet::testing {

std::vector<OpRow> resizing_rows() {
  using enum InterpolateMode;
  using InputSets = std::vector<std::vector<OpInput>>;
  const InputSets images = {{real({2, 3, 5, 7})}, {real({1, 19, 2, 1})}};
  const InputSets sequences = {{real({2, 3, 7})}, {real({0, 3, 7})}};
  return {
      {OP(conv_transpose2d(a, b, c)),
       "F.conv_transpose2d(a, b, c)",
       {{real({2, 3, 4, 5}), real({3, 5, 3, 2}), real({5})},
        {real({19, 1, 1}), real({19, 1, 3, 3})},
        {real({0, 3, 4, 5}), real({3, 5, 3, 3}), real({5})}}},
      {OP(conv_transpose2d(a, b, c, {.stride = {2, 3}, .padding = 1, .output_padding = {1, 2}, .groups = 2})),
       "F.conv_transpose2d(a, b, c, (2, 3), 1, (1, 2), 2)",
       {{real({2, 4, 4, 3}), real({4, 3, 3, 2}), real({6})}, {real({2, 34, 5, 4}), real({34, 9, 4, 4})}}},
      {OP(conv_transpose2d(a, b, c, {.stride = {1, 2}, .output_padding = 2, .dilation = 3})),
       "F.conv_transpose2d(a, b, c, (1, 2), output_padding=2, dilation=3)",
       {{real({2, 3, 4, 3}), real({3, 2, 2, 2}), real({2})}}},
      {OP(conv_transpose1d(a, b, c, {.stride = 2, .padding = 1})),
       "F.conv_transpose1d(a, b, c, 2, 1)",
       {{real({2, 3, 9}), real({3, 5, 4}), real({5})}}},

      {OP(interpolate(a, {.scale_factor = {2}})), "F.interpolate(a, scale_factor=2)", images},
      {OP(interpolate(a, {.size = {11, 3}})), "F.interpolate(a, (11, 3))", images},
      {OP(interpolate(a, {.scale_factor = {1.7}, .mode = NearestExact})),
       "F.interpolate(a, scale_factor=1.7, mode='nearest-exact')", sequences},
      {OP(interpolate(a, {.size = 12, .mode = Linear})), "F.interpolate(a, 12, mode='linear')", sequences},
      {OP(interpolate(a, {.scale_factor = {0.7, 2.5}, .mode = Bilinear})),
       "F.interpolate(a, scale_factor=(0.7, 2.5), mode='bilinear')", images},
      {OP(interpolate(a, {.size = {1, 10}, .mode = Bilinear, .align_corners = true})),
       "F.interpolate(a, (1, 10), mode='bilinear', align_corners=True)", images},
      {OP(interpolate(a, {.size = {8, 4}, .mode = Bicubic})), "F.interpolate(a, (8, 4), mode='bicubic')",
       images},

      // These factors are rounded down to leave a size as it is, or to double it.
      {OP(interpolate(a, {.scale_factor = {1.14}, .mode = Linear})),
       "F.interpolate(a, scale_factor=1.14, mode='linear')", sequences},
      {OP(interpolate(a, {.scale_factor = {1.05}, .mode = Bilinear})),
       "F.interpolate(a, scale_factor=1.05, mode='bilinear')", images},
      {OP(interpolate(a, {.scale_factor = {1.19, 2.1}, .mode = Bilinear})),
       "F.interpolate(a, scale_factor=(1.19, 2.1), mode='bilinear')", images},
      {OP(interpolate(a, {.scale_factor = {1.05, 1.5}, .mode = Bilinear, .align_corners = true})),
       "F.interpolate(a, scale_factor=(1.05, 1.5), mode='bilinear', align_corners=True)", images},
      {OP(interpolate(a, {.scale_factor = {1.19, 2.1}, .mode = Bicubic})),
       "F.interpolate(a, scale_factor=(1.19, 2.1), mode='bicubic')", images},
      {OP(interpolate(a, {.scale_factor = {1.05, 2.1}})), "F.interpolate(a, scale_factor=(1.05, 2.1))",
       images},
      {OP(interpolate(a, {.scale_factor = {1.14, 2.1}, .mode = NearestExact})),
       "F.interpolate(a, scale_factor=(1.14, 2.1), mode='nearest-exact')", images},
      // 25 * 1.16 is just below 29 in float64, and not in float32.
      {OP(interpolate(a, {.scale_factor = {1.16}, .mode = Linear})),
       "F.interpolate(a, scale_factor=1.16, mode='linear')",
       {{real({1, 2, 25})}}},
  };
}

}  // namespace ramet::testing
