#include "core/op_table.h"

#include <cmath>

namespace ramet::testing {
namespace {

std::vector<OpRow> method_rows() {
  return {
      {OP(stack({a.neg(), a.sign(), a.floor(), a.ceil(), a.round(), a.reciprocal(), a.expm1(), a.log1p(),
                 a.sin(), a.cos(), a.erf()})),
       "torch.stack([a.neg(), a.sign(), a.floor(), a.ceil(), a.round(), a.reciprocal(), a.expm1(), "
       "a.log1p(), a.sin(), a.cos(), a.erf()])",
       {{positive({7})}}},
      {OP(stack({a.add(b, 2), a.sub(b, 3), a.mul(b), a.div(b), a.clamp_min(0), a.clamp_max(0)})),
       "torch.stack([a + 2 * b, a - 3 * b, a * b, a / b, a.clamp_min(0), a.clamp_max(0)])",
       {{real({7}), positive({7})}}},
      {OP(stack({a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b), a.logical_and(b), a.logical_or(b),
                 a.logical_xor(b), a.logical_not(), (a / b).isnan(), (a / b).isinf(), (a / b).isfinite()})),
       "torch.stack([a == b, a != b, a < b, a <= b, a > b, a >= b, a.logical_and(b), a.logical_or(b), "
       "a.logical_xor(b), a.logical_not(), (a / b).isnan(), (a / b).isinf(), (a / b).isfinite()])",
       {{integers({33}, 0, 3), integers({33}, 0, 3)}}},
      {OP(stack({a.prod(1), a.logsumexp(1), a.var(1), a.std(1), a.var(1, false),
                 a.std(1, false, true).squeeze(1), a.max(1).values, a.min(1).values})),
       "torch.stack([a.prod(1), a.logsumexp(1), a.var(1), a.std(1), a.var(1, False), a.std(1, False), "
       "a.max(1).values, a.min(1).values])",
       {{real({3, 4})}}},
      {OP(stack({a.flip(1), a.tril(1), a.triu(-1), a.scatter_add(0, b, a), a.index_add(1, b[0], a, 2)})),
       "torch.stack([a.flip(1), a.tril(1), a.triu(-1), a.scatter_add(0, b, a), "
       "a.index_add(1, b[0], a, alpha=2)])",
       {{real({3, 4}), integers({3, 4}, 0, 3)}}},
      {OP(stack({a.new_zeros({2}), a.new_ones({2}), a.new_full({2}, 7), a.new_empty({2}).fill_(3)})),
       "torch.stack([a.new_full((2,), value) for value in (0, 1, 7, 3)])",
       {{constant({3})}, {integers({3}, 0, 3)}}},
  };
}

std::vector<OpRow> product_rows() {
  return {
      {OP(a.mm(b)), "a.mm(b)", {{real({3, 4}), real({4, 5})}, {real({3, 0}), real({0, 5})}}},
      {OP(a.bmm(b)), "a.bmm(b)", {{real({2, 3, 4}), real({2, 4, 5})}, {real({0, 3, 4}), real({0, 4, 5})}}},
      {OP(a.dot(b)),
       "a.dot(b)",
       {{positive({9}), positive({9})},
        {real({0}), real({0})},
        {integers({9}, -9, 9), integers({9}, -9, 9)}}},
      {OP(einsum("bij,bjk->bik", {a, b})),
       "torch.einsum('bij,bjk->bik', a, b)",
       {{real({2, 3, 4}), real({2, 4, 5})},
        {real({1, 3, 4}), real({2, 1, 5})},
        {real({2, 3, 0}), real({2, 0, 5})}}},
      {OP(einsum("...qhd, ...Khd -> ...hqK", {a, b})),
       "torch.einsum('...qhd, ...Khd -> ...hqK', a, b)",
       {{real({2, 3, 4, 5}), real({2, 6, 4, 5})}, {real({2, 1, 3, 2, 5}), real({3, 4, 2, 5})}}},
      {OP(einsum("bi,oij,bj->bo", {a, b, c})),
       "torch.einsum('bi,oij,bj->bo', a, b, c)",
       {{positive({2, 3}), positive({5, 3, 4}), positive({2, 4})}}},
      {OP(einsum("bi,ib->b", {a, b})), "torch.einsum('bi,ib->b', a, b)", {{real({3, 5}), real({5, 3})}}},
      {OP(einsum("j,,i", {a, b, c})),
       "torch.einsum('j,,i', a, b, c)",
       {{real({3}), real({}), real({4})}, {integers({3}, -4, 4), integers({}, 1, 4), integers({4}, -4, 4)}}},
      {OP(einsum("iji->ji", {a})), "torch.einsum('iji->ji', a)", {{real({3, 4, 3})}}},
      {OP(einsum("ii", {a})), "a.trace()", {{positive({4, 4})}, {real({0, 0})}}},
  };
}

std::vector<OpRow> norm_rows() {
  return {
      {OP(a.norm()), "a.norm()", {{real({3, 4})}, {real({})}, {real({0, 3})}}},
      {OP(stack({a.norm(1, -1), a.norm(3, 1), a.norm(0.5, 1), a.norm(-2, 1), a.norm(0, 1)})),
       "torch.stack([a.norm(p, 1) for p in (1, 3, 0.5, -2, 0)])",
       {{real({3, 4}, -2, -0.5)}, {positive({3, 4})}}},
      {OP(a.norm(HUGE_VAL, {0, 2}, true) + a.norm(-HUGE_VAL, {0, 2}, true)),
       "a.norm(torch.inf, (0, 2), True) + a.norm(-torch.inf, (0, 2), True)",
       {{real({2, 3, 4})}}},
      {OP(normalize(a)), "F.normalize(a)", {{real({3, 5})}, {real({2, 3, 4})}, {real({0, 3})}}},
      {OP(normalize(a, {.p = 1, .dim = -1, .eps = 3})),
       "F.normalize(a, 1, -1, 3)",
       {{real({7, 3})}, {real({})}}},
      {OP(cosine_similarity(a, b)),
       "F.cosine_similarity(a, b)",
       {{real({3, 5}), real({3, 5})}, {real({3, 5}), positive({3, 1})}, {real({0, 5}), real({5})}}},
      {OP(cosine_similarity(a, b, -1)), "F.cosine_similarity(a, b, -1)", {{real({3, 1, 5}), real({4, 5})}}},
  };
}

std::vector<OpRow> composed_elementwise_rows() {
  return {
      {OP(elu(a)), "F.elu(a)", {{real({3, 11})}, {real({})}, {real({0, 3})}}},
      {OP(elu(a, 0.5)), "F.elu(a, 0.5)", {{real({3, 11})}}},
      {OP(glu(a)), "F.glu(a)", {{real({3, 8})}, {real({0, 2})}}},
      {OP(glu(a, 0)), "F.glu(a, 0)", {{real({4, 5})}}},
      {OP(prelu(a, b)),
       "F.prelu(a, b)",
       {{real({2, 3, 4}), real({3})},
        {real({2, 3}), real({1})},
        {real({5}), real({})},
        {real({}, -2, -1), real({1})}}},
      {OP((a + b / c).nan_to_num(0.5, 3, -4)),
       "(a + b / c).nan_to_num(0.5, 3, -4)",
       {{real({33}), integers({33}, -1, 2), integers({33}, 0, 2)}}},
      {OP(nan_to_num(a)), "a.nan_to_num()", {{real({})}, {real({0})}, {integers({5}, -3, 3)}}},
      {OP(stack({a & b, a | b, a ^ b, ~a})),
       "torch.stack([a & b, a | b, a ^ b, ~a])",
       {{mask({4, 9}), mask({9})}}},
      {OP(stack(meshgrid({a, b, c}))),
       "torch.stack(torch.meshgrid(a, b, c, indexing='ij'))",
       {{real({2}), real({3}), real({4})}, {real({2}), real({}), real({0})}}},
      {OP(stack(meshgrid({a, b, c}, "xy"))),
       "torch.stack(torch.meshgrid(a, b, c, indexing='xy'))",
       {{real({2}), real({3}), real({4})}}},
      {OP(meshgrid({a}, "xy")[0]), "torch.meshgrid(a, indexing='xy')[0]", {{real({3})}}},
      {OP(a * tensor({{1, 2.5}, {-3, 0}}, a.options()) + tensor(2, a.options())),
       "a * torch.tensor([[1, 2.5], [-3, 0]]) + 2",
       {{real({3, 2, 2})}}},
  };
}

std::vector<OpRow> composed_loss_rows() {
  const std::vector<std::vector<OpInput>> pairs = {{real({3, 5}), real({3, 5})}, {real({}), real({})}};
  const std::vector<std::vector<OpInput>> probabilities = {{real({3, 5}, 0.1, 0.9), real({3, 5}, 0.1, 0.9)},
                                                           {real({}, 0.1, 0.9), real({}, 0.1, 0.9)}};
  const std::vector<std::vector<OpInput>> weighted = {
      {real({9, 4}), integers({9}, 0, 4), constant({4})},
      {real({2, 4, 5}), integers({2, 5}, 0, 4), constant({4})}};
  return {
      {OP(nll_loss(a, b)),
       "F.nll_loss(a, b)",
       {{real({7, 4}), integers({7}, 0, 4)},
        {real({4}), integers({}, 0, 4)},
        {real({2, 3, 4, 5}), integers({2, 4, 5}, 0, 3)}}},
      {OP(nll_loss(a, b, {.weight = c, .ignore_index = 1})), "F.nll_loss(a, b, c, ignore_index=1)", weighted},
      {OP(nll_loss(a, b, {.weight = c, .reduction = Reduction::Sum})), "F.nll_loss(a, b, c, reduction='sum')",
       weighted},
      {OP(nll_loss(a, b, {.ignore_index = -1, .reduction = Reduction::None})),
       "F.nll_loss(a, b, ignore_index=-1, reduction='none')",
       {{real({9, 4}), integers({9}, -1, 4)}, {real({0, 4}), integers({0}, 0, 4)}}},
      {OP(kl_div(a, b)), "F.kl_div(a, b, reduction='none').mean()", probabilities},
      {OP(kl_div(a, b, {KlReduction::BatchMean})), "F.kl_div(a, b, reduction='batchmean')", probabilities},
      {OP(kl_div(a, relu(b), {KlReduction::Sum})),
       "F.kl_div(a, b.relu(), reduction='sum')",
       {{real({3, 5}), constant({3, 5}, -1, 1)}, {real({0}), constant({0})}}},
      {OP(kl_div(a, b, {KlReduction::None, true})), "F.kl_div(a, b, reduction='none', log_target=True)",
       pairs},
      {OP(smooth_l1_loss(a, b)), "F.smooth_l1_loss(a, b)", pairs},
      {OP(smooth_l1_loss(a, b, Reduction::None, 1.5)), "F.smooth_l1_loss(a, b, reduction='none', beta=1.5)",
       pairs},
      {OP(smooth_l1_loss(a, b, Reduction::Sum, 0)), "F.smooth_l1_loss(a, b, reduction='sum', beta=0.0)",
       pairs},
      {OP(binary_cross_entropy(a, b)), "F.binary_cross_entropy(a, b)", probabilities},
      {OP(binary_cross_entropy(a, b, Reduction::None)),
       "F.binary_cross_entropy(a, b.double(), reduction='none')",
       {{real({3, 5}, 0.1, 0.9), mask({3, 5})}, {real({0}), mask({0})}}},
  };
}

}  // namespace

std::vector<OpRow> composed_rows() {
  std::vector<OpRow> all;
  for (const auto& rows :
       {method_rows(), product_rows(), norm_rows(), composed_elementwise_rows(), composed_loss_rows()})
    all.insert(all.end(), rows.begin(), rows.end());
  return all;
}

}  // namespace ramet::testing
