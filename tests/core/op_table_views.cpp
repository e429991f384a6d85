// Views, writes through them, and subscripts. tests/python/test_indexing.py has those with masks.

#include "core/op_table.h"

namespace ramet::testing {
namespace {

using indexing::Ellipsis;
using indexing::None;
using indexing::Slice;

template <class Write>
Tensor written(const Tensor& tensor, const Write& write) {
  write(tensor);
  return tensor;
}

/// Distinct indices along the last dimension, where PyTorch's gradient of a write is right.
Tensor rotated(const Tensor& start, int64_t count, int64_t size) {
  return remainder(start + arange(count, start.device()), size);
}

}  // namespace

std::vector<OpRow> view_rows() {
  using InputSets = std::vector<std::vector<OpInput>>;
  const InputSets cube = {{real({3, 5, 7})}};
  const InputSets maybe_empty = {{real({3, 5, 7})}, {real({0, 5, 7})}};
  const InputSets any_rank = {{real({})}, {real({3, 5})}, {real({0})}};
  const InputSets with_row = {{real({3, 5}), real({5})}};
  return {
      {OP(a.unflatten(-2, {2, -1})), "a.unflatten(-2, (2, -1))", {{real({3, 6, 5})}, {real({0, 4, 5})}}},
      {OP(a.movedim(0, -1).movedim(1, 0)), "a.movedim(0, -1).movedim(1, 0)", maybe_empty},
      {OP(a.movedim(0, -1)), "a.movedim(0, -1)", {{real({})}}},
      {OP(a.unfold(1, 3, 1)), "a.unfold(1, 3, 1)", maybe_empty},
      {OP(a.unfold(-1, 2, 3).unfold(0, 2, 2)), "a.unfold(-1, 2, 3).unfold(0, 2, 2)", cube},
      {OP(a.unfold(0, 1, 1)), "a.unfold(0, 1, 1)", {{real({})}}},
      {OP(matmul(a.unfold(-1, 3, 2), b)), "a.unfold(-1, 3, 2) @ b", {{real({2, 9}), real({3, 4})}}},
      {OP(softmax(a.unfold(0, 4, 1), -1).sum(0)), "a.unfold(0, 4, 1).softmax(-1).sum(0)", {{real({9})}}},
      {OP(a.diagonal()), "a.diagonal()", maybe_empty},
      {OP(a.diagonal(-2, -1, 0)), "a.diagonal(-2, -1, 0)", cube},
      {OP(cat({a.diagonal(3), a.diagonal(9)})),
       "torch.cat([a.diagonal(3), a.diagonal(9)])",
       {{real({3, 5})}}},

      {OP(scatter(a, -1, rotated(b, 3, 5), c)),
       "a.scatter(-1, (b + torch.arange(3)) % 5, c)",
       {{real({4, 5}), integers({2, 1}, 0, 5), real({2, 3})},
        {real({0, 5}), integers({0, 1}, 0, 5), real({0, 3})}}},
      {OP(a.scatter(0, b, c)),
       "a.scatter(0, b, c)",
       {{real({3, 5}), integers({7, 4}, 0, 3), constant({8, 5})},
        {real({9}), integers({70}, 0, 9), constant({70})},
        {mask({3, 5}), integers({2, 5}, 0, 3), mask({2, 5})}}},
      {OP(a.clone().scatter_(1, b, 1.5)), "a.scatter(1, b, 1.5)", {{real({3, 5}), integers({3, 4}, 0, 5)}}},
      {OP(a.clone().scatter_(1, rotated(b, 3, 5), c)),
       "a.scatter(1, (b + torch.arange(3)) % 5, c)",
       {{real({4, 5}), integers({4, 1}, 0, 5), real({4, 3})}}},
      {OP(a.clone().scatter_add_(1, b, c)),
       "a.scatter_add(1, b, c)",
       {{real({3, 5}), integers({2, 9}, 0, 5), real({2, 9})},
        {integers({3, 5}, 0, 9), integers({2, 4}, 0, 5), integers({3, 6}, 0, 9)}}},

      {OP(a.clone().neg_().exp_().sqrt_()), "(-a).exp().sqrt()", any_rank},
      {OP(a.clone().abs_().add_(1).log_()), "(a.abs() + 1).log()", any_rank},
      {OP(a.clone().tanh_().sigmoid_()), "a.tanh().sigmoid()", any_rank},
      {OP(a.clone().pow_(2)), "a.pow(2)", {{real({3, 5})}, {integers({4}, -3, 4)}}},
      {OP(a.clone().pow_(b)), "a.pow(b)", {{positive({3, 5}), real({5})}}},

      {OP(written(a.clone(), [&](const Tensor& y) { y[1].copy_(b); })),
       "written(a.clone(), lambda y: y[1].copy_(b))", with_row},
      {OP(written(a.clone(), [&](const Tensor& y) { y.slice(0, 0, 3, 2).mul_(b).t()[1].tanh_(); })),
       "written(a.clone(), lambda y: y[0:3:2].mul_(b).t()[1].tanh_())", with_row},
      {OP(written(zeros_like(a), [&](const Tensor& y) { y.diagonal(1).copy_(square(a.diagonal())); })),
       "written(torch.zeros_like(a), lambda y: y.diagonal(1).copy_(a.diagonal().square()))",
       {{real({3, 5})}}},
      {OP([&] {
         const Tensor y = a.clone();
         const Tensor windows = y.unfold(1, 3, 1);
         y.chunk(2)[1].mul_(b);
         return square(windows);
       }()),
       "torch.cat([a[:2], a[2:] * b]).unfold(1, 3, 1).square()", with_row},
      {OP(written(a.contiguous(MemoryFormat::ChannelsLast).clone(),
                  [&](const Tensor& y) { y.select(1, 2).unsqueeze(0).mul_(b); })),
       "written(a.clone(), lambda y: y[:, 2].mul_(b))",
       {{real({2, 3, 4, 5}), real({5})}}},

      {OP(a.index({-1, None, Ellipsis, Slice(1, None, 2)})), "a[-1, None, ..., 1::2]", cube},
      {OP(a.index({Slice(), b, c})),
       "a[:, b, c]",
       {{real({3, 5, 7}), integers({4, 1}, -3, 3), integers({2}, -7, 7)},
        {real({3, 5, 7}), integers({0}, -5, 5), integers({1}, -7, 7)}}},
      {OP(a.index({b, "...", c})),
       "a[b, ..., c]",
       {{real({3, 5, 7}), integers({4}, -3, 3), integers({4}, -7, 7)}}},
      {OP(a.index({Slice(), b, true})), "a[:, b, True]", {{real({3, 5, 7}), integers({}, -5, 5)}}},
      {OP(a.clone().index_put_({Slice(1), 2}, b)),
       "written(a.clone(), lambda y: y.__setitem__((slice(1, None), 2), b))",
       {{real({3, 5, 7}), real({7})}}},
      {OP(a.clone().index_put_({b, Slice(), rotated(c, 4, 7)}, d)),
       "written(a.clone(), lambda y: y.__setitem__((b, slice(None), (c + torch.arange(4)) % 7), d))",
       {{real({3, 5, 7}), integers({4}, -3, 3), integers({1}, 0, 7), real({5})}}},
      {OP(a.clone().index_put_({b, c}, d, /*accumulate=*/true)),
       "a.index_put((b, c), d, accumulate=True)",
       {{real({3, 5, 2}), integers({9}, -3, 3), integers({9}, -2, 2), real({9, 2})},
        {constant({3, 5}), integers({40}, -3, 3), integers({40}, -5, 5), constant({40})}}},
      {OP(a.clone().index_put_({b}, c)),
       "written(a.clone(), lambda y: y.__setitem__(b, c))",
       {{real({3, 5, 2}), mask({3, 5}), real({})},
        {constant({9, 2}), integers({40}, -9, 9), constant({40, 2})}}},
  };
}

}  // namespace ramet::testing
