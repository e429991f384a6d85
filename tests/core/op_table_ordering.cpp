#include "core/op_table.h"

namespace ramet::testing {
namespace {

std::vector<OpRow> scan_rows() {
  const OpInput near_one = real({2, 70}, 0.95, 1.05);
  return {
      {OP(cumsum(a, -1)),
       "a.cumsum(-1)",
       {{real({3, 4})},
        {real({})},
        {real({2, 0})},
        {real({0, 3})},
        {real({2, 1})},
        {real({2, 70})},
        {real({2100})},
        {integers({2, 40}, -9, 9)},
        {mask({3, 5})}}},
      {OP(a.cumsum(1)), "a.cumsum(1)", {{real({2, 3, 4})}, {real({2, 35, 3})}, {real({1, 3, 600})}}},
      {OP(cumprod(a, -1)),
       "a.cumprod(-1)",
       {{real({3, 4})}, {real({})}, {real({2, 0})}, {near_one}, {integers({2, 6}, -3, 4)}, {mask({3, 5})}}},
      {OP(a.cumprod(0)), "a.cumprod(0)", {{real({4, 2, 3})}, {real({35, 2}, 0.9, 1.1)}}},
      // Some factors are exactly zero.
      {OP(cumprod(cat({a, b, a}, 1), 1)),
       "torch.cat([a, b, a], 1).cumprod(1)",
       {{real({2, 2}), real({2, 1}, 0, 0)},
        {real({2, 2}), real({2, 2}, 0, 0)},
        {real({2, 1}, 0, 0), real({2, 3})},
        {real({1, 2}, 0, 0), real({1, 1}, 0, 0)}}},
      {OP(diff(a)),
       "a.diff()",
       {{real({3, 4})}, {real({2, 1})}, {real({2, 0})}, {integers({5}, -9, 9)}, {mask({2, 6})}}},
      {OP(a.diff(2, 0)), "a.diff(2, 0)", {{real({5, 3})}, {real({1, 3})}}},
      {OP(diff(a, 0)), "a.diff(0)", {{real({3})}}},
  };
}

std::vector<OpRow> sorting_rows() {
  const OpInput ties = integers({3, 70}, -3, 4);
  return {
      {OP(sort(a).values),
       "a.sort().values",
       {{real({3, 5})}, {real({})}, {real({2, 0})}, {real({0, 3})}, {real({2, 70})}, {ties}, {mask({7})}}},
      {OP(a.sort(0, true).values), "a.sort(0, True).values", {{real({4, 2, 3})}}},
      {OP(sort(a, -2, true).indices), "a.sort(stable=True, dim=-2, descending=True).indices", {{ties}}},
      {OP(argsort(a)), "a.argsort(stable=True)", {{ties}, {real({})}, {constant({2, 1100}, -2, 2)}}},
      {OP(a.argsort(1, true)), "a.argsort(stable=True, dim=1, descending=True)", {{ties}, {mask({2, 9, 3})}}},
      {OP(topk(a, 2).values), "a.topk(2).values", {{real({3, 5})}, {real({2, 70})}, {real({0, 2})}}},
      {OP(a.topk(3, 0, false).values), "a.topk(3, 0, False).values", {{real({4, 2})}, {real({50, 2})}}},
      {OP(topk(a, 4).indices), "a.argsort(stable=True, descending=True)[..., :4]", {{ties}, {real({4})}}},
      {OP(topk(a, 40, 0, false, false).indices), "a.argsort(stable=True)[:40]", {{integers({700}, 0, 30)}}},
      {OP(topk(a, 0).values), "a.topk(0).values", {{real({2, 3})}}},
      {OP(topk(a, 1).values), "a.topk(1).values", {{real({})}}},
  };
}

std::vector<OpRow> masking_rows() {
  return {
      {OP(nonzero(a)),
       "a.nonzero()",
       {{mask({3, 4})},
        {integers({2, 3, 4}, -1, 2)},
        {real({5})},
        {real({})},
        {mask({2, 0})},
        {mask({3, 1500})}}},
      {OP((a * 0).nonzero()), "(a * 0).nonzero()", {{real({2, 3})}, {real({})}}},
      {OP(masked_select(a, b)),
       "a.masked_select(b)",
       {{real({3, 4}), mask({3, 4})},
        {real({3, 1}), mask({2, 1, 4})},
        {real({}), mask({})},
        {real({0, 2}), mask({2})},
        {integers({6}, 0, 9), mask({6})}}},
      {OP(a.masked_select(a > 9)), "a.masked_select(a > 9)", {{real({2, 3})}}},
      {OP(masked_scatter(a, b, c)),
       "a.masked_scatter(b, c)",
       {{real({3, 4}), mask({3, 4}), real({2, 6})},
        {real({2, 3}), mask({3}), real({7})},
        {real({}), mask({}), real({})},
        {real({0, 2}), mask({2}), real({0})},
        {integers({6}, 0, 9), mask({6}), integers({6}, 10, 19)}}},
      {OP(a.masked_scatter(b, c)),
       "a.expand(b.shape).masked_scatter(b, c)",
       {{real({3}), mask({2, 3}), real({2, 3})}}},
      {OP((a * 2).masked_scatter_(b, c)),
       "(a * 2).masked_scatter_(b, c)",
       {{real({3, 4}), mask({4}), real({3, 4})}}},
  };
}

std::vector<OpRow> repeating_rows() {
  return {
      {OP(repeat_interleave(a, 2)), "a.repeat_interleave(2)", {{real({2, 3})}, {real({})}, {mask({3})}}},
      {OP(a.repeat_interleave(3, -2)), "a.repeat_interleave(3, -2)", {{real({2, 3, 4})}, {real({0, 2})}}},
      {OP(repeat_interleave(a, 1, 0)), "a.repeat_interleave(1, 0)", {{real({2, 3})}}},
      {OP(repeat_interleave(a, 0, 1)), "a.repeat_interleave(0, 1)", {{real({2, 3})}}},
      {OP(repeat_interleave(a, b, 1)),
       "a.repeat_interleave(b, 1)",
       {{real({2, 6}), integers({6}, 0, 4)},
        {real({2, 3}), integers({}, 2, 4)},
        {real({2, 3}), integers({3}, 0, 1)}}},
      {OP(repeat_interleave(a, b)), "a.repeat_interleave(b)", {{real({2, 3}), integers({6}, 0, 4)}}},
      {OP(roll(a, 2)), "a.roll(2)", {{real({3, 4})}, {real({})}, {real({2, 0})}, {mask({5})}}},
      {OP(a.roll({-1, 9}, {0, -1})),
       "a.roll((-1, 9), (0, -1))",
       {{real({3, 2, 4})}, {real({7})}, {real({0, 2})}}},
      {OP(roll(a, 0, 1)), "a.roll(0, 1)", {{real({2, 3})}}},
  };
}

/// Only one outcome is possible in these. ordering_test.cpp has the distributions.
std::vector<OpRow> draw_rows() {
  return {
      {OP(bernoulli(round(a))),
       "a.round()",
       {{constant({3, 4}, 0, 1)}, {constant({}, 0, 1)}, {constant({0}, 0, 1)}}},
      {OP(a.clone().bernoulli_(1)), "a.clone().bernoulli_(1)", {{real({2, 3})}, {mask({4})}}},
      {OP(multinomial(one_hot(a, 5) * 0.3, 3, true)),
       "a[..., None].expand(*a.shape, 3)",
       {{integers({4}, 0, 5)}, {integers({}, 0, 5)}}},
      {OP((one_hot(a, 5) * 0.3).multinomial(1)),
       "a[..., None]",
       {{integers({4}, 0, 5)}, {integers({0}, 0, 5)}}},
      {OP(sort(multinomial(pad(a, {2, 1}), a.size(-1))).values),
       "torch.arange(2, a.size(-1) + 2).expand(a.shape)",
       {{constant({3, 4})}, {constant({40})}}},
  };
}

}  // namespace

std::vector<OpRow> ordering_rows() {
  std::vector<OpRow> all;
  for (const auto& rows : {scan_rows(), sorting_rows(), masking_rows(), repeating_rows(), draw_rows()})
    all.insert(all.end(), rows.begin(), rows.end());
  return all;
}

}  // namespace ramet::testing
