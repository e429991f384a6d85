// The fused ops of transformers. Sizes straddle what a GPU's block holds of a row.

#include <ramet/core/guards.h>
#include <ramet/core/ops/add_linear.h>
#include <ramet/core/ops/rotation.h>
#include <ramet/core/ops/transformer.h>

#include "core/op_table.h"

namespace ramet::testing {
namespace {

using detail::geglu;
using detail::swiglu;

using Inputs = std::vector<OpInput>;

Inputs norm_inputs(const Dims& x, const Dims& branch) {
  return {real(x, 1, 3), real(branch), real({x.back()}), real({x.back()})};
}

Inputs head_inputs(int64_t rows, int64_t features, int64_t classes) {
  return {real({rows, features}, -1, 1), real({classes, features}, -1, 1), real({classes}),
          integers({rows}, -1, classes), constant({classes})};
}

Inputs rotation_inputs(int64_t time, int64_t pairs) {
  return {real({2, time, 3, 2 * pairs}), constant({time, pairs}, -1, 1), constant({time, pairs}, -1, 1)};
}

/// Cosines and sines are never narrower than float32.
Tensor as_table(const Tensor& table, const Tensor& x) { return table.to(promote_types(x.dtype(), kFloat32)); }

Tensor both(const NormalizedSum& result) { return result.sum + result.normalized; }

/// As in a model under autocast, whose branches come from products.
Tensor as_product(const Tensor& x) { return is_autocast_enabled() ? x.to(kBFloat16) : x; }

Tensor mean_loss(const ClassScores& scores) { return scores.loss_sum / scores.loss_weight; }

}  // namespace

std::vector<OpRow> transformer_rows() {
  const std::vector<Inputs> norms = {norm_inputs({3, 5, 19}, {3, 5, 19}), norm_inputs({67, 264}, {67, 264}),
                                     norm_inputs({2, 5, 8}, {5, 8}), norm_inputs({0, 7}, {0, 7})};
  const std::vector<Inputs> gates = {{real({3, 5, 19}, -4, 4), real({3, 5, 19})},
                                     {real({9, 136}), real({9, 136})},
                                     {real({4, 3}), real({3})},
                                     {real({0, 7}), real({0, 7})}};
  return {
      {OP(both(add_layer_norm(a, as_product(b), c.sizes(), c, d))),
       "a + b + F.layer_norm(a + b, c.shape, c, d)", norms},
      {OP(both(add_rms_norm(a, as_product(b), c.sizes(), c))), "a + b + F.rms_norm(a + b, c.shape, c)",
       norms},
      {OP(add_layer_norm(a, b, c.sizes(), c, d).normalized),
       "F.layer_norm(a + b, c.shape, c, d)",
       {norm_inputs({5, 8200}, {5, 8200}), norm_inputs({2, 8195}, {2, 8195})}},
      {OP(add_layer_norm(a, b, 7).sum), "a + b", {{real({3, 7}), real({3, 7})}}},
      {OP(both(add_layer_norm(a, {}, 7))), "a + F.layer_norm(a, (7,))", {{real({3, 7})}}},

      {OP(packed_attention(a, 2, {.is_causal = true})),
       "F.scaled_dot_product_attention(*a.unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4), is_causal=True)"
       ".transpose(1, 2).flatten(2)",
       {{real({2, 64, 192})}, {real({3, 21, 30})}, {real({0, 4, 6})}}},
      {OP(packed_attention(a, 1, {.attn_mask = b, .scale = 0.3})),
       "F.scaled_dot_product_attention(*a.chunk(3, 2), b, scale=0.3)",
       {{real({2, 5, 12}), mask({5, 5})}, {real({2, 5, 12}), real({5, 5})}}},

      {OP(add_linear(a, b, c)),
       "a + F.linear(b, c)",
       {{real({2, 5, 9}), real({2, 5, 4}), real({9, 4})}, {real({9}), real({5, 4}), real({9, 4})}}},
      // Each product adds to the one before, in forward and in backward.
      {OP(add_linear(linear(a, b), linear(a, c), d)),
       "F.linear(a, b) + F.linear(F.linear(a, c), d)",
       {{real({2, 5, 7}, -1, 1), real({9, 7}, -1, 1), real({3, 7}, -1, 1), real({9, 3}, -1, 1)}}},

      {OP(swiglu(a, b)), "F.silu(a) * b", gates},
      {OP(geglu(a, b)), "F.gelu(a) * b", gates},
      {OP(geglu(a, b, GeluApproximation::Tanh)), "F.gelu(a, approximate='tanh') * b", gates},
      // The product computes its input again.
      {OP(linear(swiglu(a, b).slice(0, 1), c)),
       "F.linear((F.silu(a) * b)[1:], c)",
       {{real({3, 5, 8}), real({3, 5, 8}), real({4, 8}, -1, 1)}}},
      {OP(rotate_pairs(a.transpose(1, 2), as_table(b, a), as_table(c, a))),
       "(lambda x, y: torch.cat([x * b - y * c, y * b + x * c], -1))(*a.transpose(1, 2).chunk(2, -1))",
       {rotation_inputs(5, 3), rotation_inputs(7, 16), rotation_inputs(1, 20)}},

      {OP(mean_loss(class_scores(a, b))),
       "F.cross_entropy(a.flatten(0, 1), b.flatten())",
       {{real({3, 5, 19}), integers({3, 5}, 0, 19)}}},
      {OP(mean_loss(linear_class_scores(a, b, {}, c, {}, 4))),
       "F.cross_entropy(F.linear(a, b).flatten(0, 1), c.flatten())",
       {{real({2, 5, 8}, -1, 1), real({24, 8}, -1, 1), integers({2, 5}, 0, 24)},
        {real({1, 3, 3}, -1, 1), real({4099, 3}, -1, 1), integers({1, 3}, 0, 4099)}}},
      {OP(mean_loss(
           linear_class_scores(a, b, c, d, {.weight = e, .ignore_index = -1, .label_smoothing = 0.1}, 9))),
       "F.cross_entropy(F.linear(a, b, c), d, e, ignore_index=-1, label_smoothing=0.1)",
       {head_inputs(23, 5, 3), head_inputs(23, 8, 16), head_inputs(7, 4, 531)}},

      // A tied head, whose gradient the embedding adds to.
      {OP(linear(embedding(a, b), b)),
       "F.linear(F.embedding(a, b), b)",
       {{integers({3, 5}, 0, 7), real({7, 19})}, {integers({1100}, 0, 9), real({9, 8})}}},
  };
}

}  // namespace ramet::testing
