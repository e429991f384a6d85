#include "core/op_table.h"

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

}  // namespace

std::vector<OpRow> composed_rows() { return method_rows(); }

}  // namespace ramet::testing
