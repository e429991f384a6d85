// Convolution and pooling over three dimensions, patches, and the ops on whole channels.

#include "core/op_table.h"

namespace ramet::testing {

std::vector<OpRow> volume_rows() {
  const std::vector<std::vector<OpInput>> volumes = {
      {real({2, 2, 5, 4, 6})}, {real({2, 4, 5, 3})}, {real({0, 2, 4, 4, 4})}};
  const std::vector<std::vector<OpInput>> one_volume = {volumes[0]};
  // clang-format off
  return {
      {OP(conv3d(a, b, c)),
       "F.conv3d(a, b, c)",
       {{real({2, 3, 4, 5, 6}), real({7, 3, 2, 2, 2}), real({7})},
        {real({2, 3, 4, 3}), real({2, 2, 3, 1, 2}), real({2})},
        {real({2, 2, 2, 3, 3}), real({3, 2, 1, 1, 1}), real({3})},
        {real({0, 2, 3, 3, 3}), real({2, 2, 2, 2, 2}), real({2})}}},
      {OP(conv3d(a, b, c, {.padding = 1})),
       "F.conv3d(a, b, c, padding=1)",
       {{real({2, 1, 4, 5, 4}), real({2, 1, 3, 3, 3}), real({2})}, {real({1, 2, 1, 2, 2}), real({2, 2, 3, 3, 3})}}},
      {OP(conv3d(a, b, c, {.stride = {3, 1, 2}, .padding = {2, 0, 1}, .dilation = {2, 1, 3}, .groups = 2})),
       "F.conv3d(a, b, c, (3, 1, 2), (2, 0, 1), (2, 1, 3), 2)",
       {{real({1, 4, 7, 3, 5}), real({6, 2, 3, 2, 2}), real({6})},
        {real({2, 2, 5, 3, 4}), real({4, 1, 3, 2, 2}), real({4})}}},

      {OP(max_pool3d(a, 2)), "F.max_pool3d(a, 2)", volumes},
      {OP(max_pool3d(a, 3, {.stride = 2, .padding = 1, .ceil_mode = true})),
       "F.max_pool3d(a, 3, 2, 1, ceil_mode=True)", volumes},
      {OP(max_pool3d(a, {2, 1, 3}, {.stride = {1, 3, 2}, .padding = {1, 0, 1}, .dilation = {3, 1, 2}})),
       "F.max_pool3d(a, (2, 1, 3), (1, 3, 2), (1, 0, 1), (3, 1, 2))", one_volume},
      {OP(avg_pool3d(a, 2)), "F.avg_pool3d(a, 2)", volumes},
      {OP(avg_pool3d(a, 3, {.stride = {3, 2, 2}, .padding = 1, .ceil_mode = true})),
       "F.avg_pool3d(a, 3, (3, 2, 2), 1, True)", volumes},
      {OP(avg_pool3d(a, {4, 2, 3}, {.stride = 2, .padding = 1, .ceil_mode = true})),
       "F.avg_pool3d(a, (4, 2, 3), 2, 1, True)", one_volume},
      {OP(avg_pool3d(a, {3, 2, 1}, {.stride = 1, .padding = {1, 1, 0}, .count_include_pad = false})),
       "F.avg_pool3d(a, (3, 2, 1), 1, (1, 1, 0), count_include_pad=False)", one_volume},
      {OP(adaptive_avg_pool3d(a, 1)), "F.adaptive_avg_pool3d(a, 1)", one_volume},
      {OP(adaptive_avg_pool3d(a, {3, 2, 7})), "F.adaptive_avg_pool3d(a, (3, 2, 7))", volumes},
      {OP(adaptive_max_pool3d(a, {2, 3, 4})), "F.adaptive_max_pool3d(a, (2, 3, 4))", volumes},

      {OP(unfold(a, 2)), "F.unfold(a, 2)", {{real({2, 3, 4, 5})}, {real({2, 3, 2})}, {real({0, 2, 3, 3})}}},
      {OP(unfold(a, {3, 2}, {.dilation = {1, 3}, .padding = {2, 1}, .stride = {2, 3}})),
       "F.unfold(a, (3, 2), (1, 3), (2, 1), (2, 3))", {{real({2, 3, 4, 7})}}},
      {OP(pixel_shuffle(a, 2)), "F.pixel_shuffle(a, 2)",
       {{real({2, 8, 3, 5})}, {real({4, 1, 1})}, {real({2, 3, 4, 2, 1})}, {integers({1, 4, 2, 2}, 0, 9)}}},
      {OP(pixel_unshuffle(a, 3)), "F.pixel_unshuffle(a, 3)", {{real({2, 4, 6, 9})}, {real({1, 3, 3})}}},

      {OP(instance_norm(a, b, c)),
       "F.instance_norm(a, weight=b, bias=c)",
       {{real({2, 3, 4, 5}), real({3}), real({3})}, {real({1, 2, 7})}, {real({2, 2, 3, 2, 3}), real({2})}}},
      {OP(instance_norm(a, {}, {}, 0.1)), "F.instance_norm(a, eps=0.1)", {{real({2, 3, 6})}}},
      // PyTorch draws other masks, so it is given the first pixel of ours.
      {OP(dropout2d(a, 0.25)), "a * (ours[:, :, :1, :1] != 0) / 0.75", {{real({4, 5, 2, 3})}, {real({0, 2, 3, 3})}}},
      {OP(dropout2d(a, 0.5, false)), "a * 1", {{real({2, 3, 2})}}},
      {OP(batch_norm(a, {}, {}, b, c, {.training = true})),
       "F.batch_norm(a, None, None, b, c, True)", {{real({2, 3, 2, 4, 2}), real({3}), real({3})}}},
      {OP(group_norm(a, 2, b, c)), "F.group_norm(a, 2, b, c)", {{real({2, 4, 2, 3, 2}), real({4}), real({4})}}},
  };
  // clang-format on
}

}  // namespace ramet::testing
