// Products, convolutions, pooling, normalisation and losses.

#include <ramet/core/ops/batch_norm.h>
#include <ramet/core/ops/feed_forward.h>

#include "core/op_table.h"

namespace ramet::testing {
namespace {

/// Its gradient arrives as two terms.
Tensor used_twice(const Tensor& x) { return x + x * 0.5; }

}  // namespace

std::vector<OpRow> layer_rows() {
  using InputSets = std::vector<std::vector<OpInput>>;
  const InputSets images = {{real({2, 3, 7, 9})},
                            {real({0, 3, 7, 9})},
                            {real({19, 6, 8})},
                            {real({2, 16, 6, 7})},
                            {real({5, 33, 14, 18})}};
  const InputSets sequences = {{real({2, 19, 11})}, {real({3, 8})}};
  const InputSets regression = {
      {real({5, 7}), real({5, 7})}, {real({}), real({})}, {real({131, 257}), real({131, 257})}};
  const InputSets classes = {
      {real({7, 10}), integers({7}, 0, 10)},           {real({5}), integers({}, 0, 5)},
      {real({2, 5, 3, 4}), integers({2, 3, 4}, 0, 5)}, {real({67, 531}, -9, 9), integers({67}, 0, 531)},
      {real({3, 2056}), integers({3}, 0, 2056)},       {real({7, 19}), real({7, 19}, 0, 0.1)}};
  InputSets normalized;
  for (const Dims& sizes : {Dims{6, 19}, Dims{3, 5, 7}, Dims{2, 3, 5, 7}, Dims{9, 33, 11, 13}, Dims{5, 531},
                            Dims{4, 72, 17, 17}}) {
    normalized.push_back(
        {real(sizes, 1, 5), positive(sizes[1]), real(sizes[1]), constant(sizes[1]), constant(sizes[1])});
  }
  const InputSets one_layer = {{real({2, 3, 5}), real({7, 5}), real({7})},
                               {real({3, 0}), real({7, 0}), real({7})},
                               {real({19, 24}), real({16, 24}), real({16})}};
  const InputSets two_layers = {
      {real({2, 3, 5}), real({7, 5}), real({7}), real({4, 7}), real({4})},
      {real({0, 5}), real({7, 5}), real({7}), real({4, 7}), real({4})},
      {constant({3, 5}, -1, 1), constant({8, 5}, -1, 1), real({8}), constant({4, 8}), constant({4})},
      {constant({3, 5}, -1, 1), real({8, 5}), constant({8}), real({4, 8}), real({4})},
      {real({67, 24}, -1, 1), real({40, 24}, -1, 1), real({40}), real({9, 40}), real({9})}};
  // Weights of both signs. The input `d` is a residual.
  InputSets rectified;
  for (const Dims& sizes : {Dims{3, 3, 5, 7}, Dims{5, 33, 7, 9}, Dims{6, 40, 9, 8}, Dims{0, 3, 4, 4}})
    rectified.push_back({real(sizes, 1, 5), real(sizes[1]), real(sizes[1]), real(sizes), constant(sizes[1])});
  return {
      {OP(matmul(a, b)),
       "a @ b",
       {{real({5}), real({5})},
        {real({3, 5}), real({5})},
        {real({5}), real({5, 7})},
        {real({3, 5}), real({5, 7})},
        {real({1, 5}), real({5, 1})},
        {real({3, 1}), real({1, 7})},
        {real({0, 5}), real({5, 7})},
        {real({3, 0}), real({0, 7})},
        {real({2, 3, 5}), real({5, 7})},
        {real({3, 5}), real({2, 5, 7})},
        {real({5}), real({2, 5, 7})},
        {real({2, 1, 3, 5}), real({4, 5, 7})},
        {real({1, 3, 5}), real({1, 5, 1})},
        {real({0, 3, 5}), real({0, 5, 7})},
        {real({67, 131}), real({131, 97})}}},
      {OP(matmul(a.transpose(-1, -2), b.transpose(-1, -2))),
       "a.mT @ b.mT",
       {{real({5, 3}), real({7, 5})}, {real({3, 33, 19}), real({3, 21, 33})}, {real({5, 1}), real({1, 5})}}},
      {OP(matmul(a.slice(1, 1, 6), b.slice(1, 2, 3))),
       "a[:, 1:6] @ b[:, 2:3]",
       {{real({3, 9}), real({5, 4})}}},
      {OP(matmul(a.transpose(0, 1), b.permute({1, 2, 0}))),
       "a.transpose(0, 1) @ b.permute(1, 2, 0)",
       {{real({7, 3, 5}), real({9, 3, 5})}}},
      {OP(linear(a, b, c)),
       "F.linear(a, b, c)",
       {{real({3, 5}), real({7, 5}), real({7})},
        {real({2, 3, 5}), real({7, 5})},
        {real({5}), real({1, 5}), real({1})},
        {real({0, 5}), real({7, 5}), real({7})},
        {real({3, 0}), real({7, 0}), real({7})},
        {real({9, 1}), real({7, 1}), real({7})},
        {real({67, 131}), real({97, 131}), real({97})}}},

      {OP(feed_forward(a, {{b, c, Activation::Relu}})), "F.linear(a, b, c).relu()", one_layer},
      {OP(feed_forward(a, {{b, c, Activation::Gelu}})), "F.gelu(F.linear(a, b, c))", one_layer},
      {OP(feed_forward(a, {{b, c, Activation::GeluTanh}, {d, e}})),
       "F.linear(F.gelu(F.linear(a, b, c), approximate='tanh'), d, e)", two_layers},
      {OP(feed_forward(a, {{b, c, Activation::Relu}, {d, e, Activation::Gelu}, {d.t()}})),
       "F.gelu(F.linear(F.linear(a, b, c).relu(), d, e)) @ d",
       {two_layers.begin(), two_layers.end() - 1}},
      {OP(activate(a, Activation::GeluTanh)), "F.gelu(a, approximate='tanh')", {{real({3, 5})}}},

      {OP(conv2d(a, b, c)),
       "F.conv2d(a, b, c)",
       {{real({2, 3, 7, 9}), real({5, 3, 3, 2}), real({5})},
        {real({3, 7, 9}), real({19, 3, 1, 1})},
        {real({0, 3, 7, 9}), real({5, 3, 3, 3}), real({5})},
        {real({2, 17, 3, 3}), real({1, 17, 3, 3}), real({1})}}},
      {OP(conv2d(a, b, c, {.padding = 1})),
       "F.conv2d(a, b, c, padding=1)",
       {{real({5, 1, 13, 11}), real({33, 1, 3, 3}), real({33})},
        {real({3, 32, 9, 7}), real({48, 32, 3, 3})},
        {real({7, 1, 28, 28}), real({32, 1, 3, 3})},
        {real({2, 19, 1, 1}), real({5, 19, 3, 3})}}},
      {OP(conv2d(a, b, c, {.stride = {2, 3}, .padding = {2, 0}, .dilation = {1, 2}})),
       "F.conv2d(a, b, c, (2, 3), (2, 0), (1, 2))",
       {{real({2, 3, 8, 13}), real({5, 3, 3, 2}), real({5})},
        {real({2, 1, 8, 13}), real({9, 1, 1, 2})},
        {real({2, 18, 8, 13}), real({17, 18, 2, 3})}}},
      {OP(conv2d(a, b, c, {.stride = 2, .padding = 1, .groups = 3})),
       "F.conv2d(a, b, c, 2, 1, groups=3)",
       {{real({2, 6, 7, 9}), real({9, 2, 3, 3}), real({9})},
        {real({2, 3, 7, 9}), real({3, 1, 3, 3})},
        {real({2, 3, 7, 9}), real({6, 1, 3, 3})}}},
      {OP(conv1d(a, b, c, {.stride = 2, .padding = 3, .dilation = 2, .groups = 2})),
       "F.conv1d(a, b, c, 2, 3, 2, 2)",
       {{real({3, 4, 19}), real({6, 2, 3}), real({6})}, {real({4, 19}), real({2, 2, 5})}}},
      {OP(conv1d(a, b)), "F.conv1d(a, b)", {{real({3, 1, 19}), real({8, 1, 5})}}},

      {OP(max_pool2d(a, 2)), "F.max_pool2d(a, 2)", images},
      {OP(max_pool2d(a, 3, {.stride = 2, .padding = 1, .ceil_mode = true})),
       "F.max_pool2d(a, 3, 2, 1, ceil_mode=True)", images},
      {OP(max_pool2d(a, {2, 3}, {.stride = {1, 4}, .padding = 1, .dilation = 2})),
       "F.max_pool2d(a, (2, 3), (1, 4), 1, 2)", images},
      {OP(max_pool2d(a, {3, 1}, {.stride = {3, 2}})), "F.max_pool2d(a, (3, 1), (3, 2))", {images[3]}},
      {OP(max_pool1d(a, 3, {.stride = 2})), "F.max_pool1d(a, 3, 2)", sequences},
      {OP(avg_pool2d(a, 2)), "F.avg_pool2d(a, 2)", images},
      {OP(avg_pool2d(a, 3, {.stride = 2, .padding = 1, .ceil_mode = true})), "F.avg_pool2d(a, 3, 2, 1, True)",
       images},
      {OP(avg_pool2d(a, {3, 2}, {.stride = 1, .padding = 1, .count_include_pad = false})),
       "F.avg_pool2d(a, (3, 2), 1, 1, count_include_pad=False)", images},
      {OP(avg_pool1d(a, 3, {.ceil_mode = true})), "F.avg_pool1d(a, 3, ceil_mode=True)", sequences},
      {OP(adaptive_avg_pool2d(a, 1)), "F.adaptive_avg_pool2d(a, 1)", images},
      {OP(adaptive_avg_pool2d(a, {3, 11})), "F.adaptive_avg_pool2d(a, (3, 11))", images},
      {OP(adaptive_max_pool2d(a, {4, 2})), "F.adaptive_max_pool2d(a, (4, 2))", images},
      {OP(adaptive_max_pool2d(a, 1)), "F.adaptive_max_pool2d(a, 1)", {{real({2, 9, 19, 21})}}},
      {OP(adaptive_avg_pool1d(a, 3)), "F.adaptive_avg_pool1d(a, 3)", sequences},
      {OP(adaptive_max_pool1d(a, 5)), "F.adaptive_max_pool1d(a, 5)", sequences},

      {OP(batch_norm(a, {}, {}, b, c, {.training = true})), "F.batch_norm(a, None, None, b, c, True)",
       normalized},
      {OP(batch_norm(a, d, e, b, c, {.eps = 0.1})), "F.batch_norm(a, d, e, b, c, eps=0.1)", normalized},
      {OP(batch_norm(a, {}, {}, {}, {}, {.training = true})),
       "F.batch_norm(a, None, None, training=True)",
       {{real({6, 3, 5})}, {real({0, 3, 5})}}},
      // The slice starts between two aligned addresses.
      {OP(batch_norm(a.slice(0, 1, 9), {}, {}, {}, {}, {.training = true})),
       "F.batch_norm(a[1:9], None, None, training=True)",
       {{real({9, 3})}}},
      {OP(fused_batch_norm(a, {.weight = b, .bias = c}, {.training = true}, {.relu = true})),
       "F.batch_norm(a, None, None, b, c, True).relu()", rectified},
      {OP(fused_batch_norm(a, {.weight = b, .bias = c}, {.training = true}, {.residual = d})),
       "F.batch_norm(a, None, None, b, c, True) + d",
       {rectified[0]}},
      {OP(used_twice(fused_batch_norm(a, {.weight = b, .bias = c}, {.training = true}, {d, true}))),
       "(F.batch_norm(a, None, None, b, c, True) + d).relu() * 1.5", rectified},
      {OP(fused_batch_norm(a, {e, e, b, c}, {}, {d, true})),
       "(F.batch_norm(a, e, e, b, c) + d).relu()",
       {rectified[1]}},
      {OP(fused_batch_norm(a, {e, e, b, c}, {}, {.relu = true, .pool = {{2}}})),
       "F.max_pool2d(F.batch_norm(a, e, e, b, c).relu(), 2)", rectified},
      {OP(used_twice(fused_batch_norm(a, {.weight = b, .bias = c}, {.training = true},
                                      {.relu = true, .pool = {{3, {.stride = 2, .padding = 1}}}}))),
       "F.max_pool2d(F.batch_norm(a, None, None, b, c, True).relu(), 3, 2, 1) * 1.5", rectified},
      {OP(layer_norm(a, b.sizes(), b, c)),
       "F.layer_norm(a, b.shape, b, c)",
       {{real({3, 5, 19}, 1, 5), real({19}), real({19})},
        {real({3, 5, 7}), real({5, 7})},
        {real({0, 7}), real({7}), real({7})},
        {real({9, 40}), real({40}), real({40})},
        {real({3, 2056}), real({2056}), real({2056})},
        {real({67, 531}), real({531}), real({531})}}},
      {OP(layer_norm(a, 7, {}, {}, 0.1)), "F.layer_norm(a, (7,), eps=0.1)", {{real({3, 5, 7})}}},
      {OP(rms_norm(a, b.sizes(), b)),
       "F.rms_norm(a, b.shape, b)",
       {{real({3, 5, 19}, 1, 5), real({19})}, {real({3, 5, 7}), real({5, 7})}, {real({0, 7}), real({7})}}},
      {OP(rms_norm(a, 131, {}, 0.1)), "F.rms_norm(a, (131,), eps=0.1)", {{real({9, 131})}}},
      {OP(group_norm(a, 3, b, c)),
       "F.group_norm(a, 3, b, c)",
       {{real({2, 6, 5, 7}, 1, 5), real({6}), real({6})},
        {real({4, 27}), real({27}), real({27})},
        {real({2, 3, 19})}}},
      {OP(embedding(a, b)),
       "F.embedding(a, b)",
       {{integers({3, 5}, 0, 7), real({7, 19})},
        {integers({0}, 0, 7), real({7, 3})},
        {integers({}, 0, 7), real({7, 3})},
        {integers({301}, 0, 50), real({50, 16})},
        {integers({701}, 0, 3), real({3, 67})}}},
      {OP(embedding(a, b, {.sparse = true})), "F.embedding(a, b)", {{integers({3, 5}, 0, 7), real({7, 19})}}},
      // PyTorch draws other masks, so it is given ours.
      {OP(dropout(a, 0.25)),
       "a * (ours != 0) / 0.75",
       {{real({3, 5, 7})}, {real({0})}, {real({5, 16})}, {real({37, 911})}}},

      {OP(cross_entropy(a, b)), "F.cross_entropy(a, b)", classes},
      {OP(cross_entropy(a, b, {.reduction = Reduction::None, .label_smoothing = 0.2})),
       "F.cross_entropy(a, b, reduction='none', label_smoothing=0.2)", classes},
      {OP(cross_entropy(a, b, {.weight = c, .ignore_index = -1, .label_smoothing = 0.1})),
       "F.cross_entropy(a, b, c, ignore_index=-1, label_smoothing=0.1)",
       {{real({23, 3}), integers({23}, -1, 3), constant({3})},
        {real({23, 19}), integers({23}, -1, 19), constant({19})},
        {real({23, 16}), integers({23}, -1, 16), constant({16})}}},
      {OP(cross_entropy(a, b, {.weight = c})),
       "F.cross_entropy(a, b, c)",
       {{real({7, 3}), real({7, 3}, 0, 0.6), constant({3})}}},
      {OP(cross_entropy(a, b, {.reduction = Reduction::Sum})),
       "F.cross_entropy(a, b, reduction='sum')",
       {{real({0, 3}), integers({0}, 0, 3)}, classes[0]}},
      {OP(cross_entropy_terms(a, b, {.weight = c}).sum * cross_entropy_terms(a, b, {.weight = c}).weight),
       "F.cross_entropy(a, b, c, reduction='sum') * c[b].sum()",
       {{real({7, 3}), integers({7}, 0, 3), constant({3})}}},
      {OP(binary_cross_entropy_with_logits(a, b)), "F.binary_cross_entropy_with_logits(a, b)", regression},
      {OP(binary_cross_entropy_with_logits(a, b, {c, d, Reduction::None})),
       "F.binary_cross_entropy_with_logits(a, b, c, reduction='none', pos_weight=d)",
       {{real({5, 7}, -9, 9), real({5, 7}, 0, 1), constant({5, 1}), constant({7})}}},
      {OP(mse_loss(a, b)), "F.mse_loss(a, b)", regression},
      {OP(l1_loss(a, b, Reduction::Sum)), "F.l1_loss(a, b, reduction='sum')", regression},
      {OP(huber_loss(a, b, Reduction::None, 0.7)), "F.huber_loss(a, b, 'none', 0.7)", regression},
  };
}

}  // namespace ramet::testing
