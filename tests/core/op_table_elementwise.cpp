#include "core/op_table.h"

namespace ramet::testing {
namespace {

using InputSets = std::vector<std::vector<OpInput>>;

/// Without dimensions, empty, shorter than a pack, odd, and long enough for two threads.
InputSets one(double low = -2, double high = 2) {
  InputSets sets;
  for (const Dims& sizes : {Dims{}, Dims{0, 3}, Dims{3}, Dims{3, 5, 7}, Dims{37, 911}})
    sets.push_back({real(sizes, low, high)});
  return sets;
}

InputSets two(double low = -2, double high = 2) {
  InputSets sets;
  for (const auto& [left, right] : std::vector<std::pair<Dims, Dims>>{{{}, {}},
                                                                      {{0, 3}, {3}},
                                                                      {{3, 19}, {3, 19}},
                                                                      {{5, 1, 7}, {3, 1}},
                                                                      {{}, {2, 9}},
                                                                      {{67, 523}, {523}}}) {
    sets.push_back({real(left, low, high), real(right, low, high)});
  }
  return sets;
}

}  // namespace

std::vector<OpRow> elementwise_rows() {
  const InputSets small = {{real({3, 11})}};
  const InputSets pair = {{real({3, 11}), real({11})}};
  const InputSets whole = {{integers({4, 9}, -9, 9), integers({9}, 1, 5)},
                           {integers({4, 9}, -9, 9), integers({9}, -4, 0)}};
  const InputSets masks = {{mask({4, 9}), mask({9})}, {mask({0}), mask({})}};
  const InputSets tied = {{integers({4, 9}, 0, 3), integers({9}, 0, 3)}, {real({5, 7}), real({5, 1})}};
  return {
      {OP(neg(a)), "-a", one()},
      {OP(abs(a)), "a.abs()", one()},
      {OP(sign(a)), "a.sign()", one()},
      {OP(floor(a)), "a.floor()", one()},
      {OP(ceil(a)), "a.ceil()", one()},
      {OP(round(a)), "a.round()", one()},
      {OP(square(a)), "a.square()", one()},
      {OP(sqrt(a)), "a.sqrt()", one(0.1, 4)},
      {OP(rsqrt(a)), "a.rsqrt()", one(0.1, 4)},
      {OP(reciprocal(a)), "a.reciprocal()", one(0.1, 4)},
      {OP(exp(a)), "a.exp()", one()},
      {OP(expm1(a)), "a.expm1()", one()},
      {OP(log(a)), "a.log()", one(0.1, 4)},
      {OP(log1p(a)), "a.log1p()", one(-0.9, 4)},
      {OP(sin(a)), "a.sin()", one(-7, 7)},
      {OP(cos(a)), "a.cos()", one(-7, 7)},
      {OP(tanh(a)), "a.tanh()", one()},
      {OP(erf(a)), "a.erf()", one(-3, 3)},
      {OP(sigmoid(a)), "a.sigmoid()", one(-3, 3)},
      {OP(relu(a)), "a.relu()", one()},
      {OP(leaky_relu(a, 0.2)), "F.leaky_relu(a, 0.2)", one()},
      {OP(gelu(a)), "F.gelu(a)", one(-4, 4)},
      {OP(gelu(a, GeluApproximation::Tanh)), "F.gelu(a, approximate='tanh')", one(-4, 4)},
      {OP(silu(a)), "F.silu(a)", one(-4, 4)},
      {OP(softplus(a)), "F.softplus(a)", one(-4, 4)},
      {OP(clamp(a, -0.5, 1)), "a.clamp(-0.5, 1)", one()},
      {OP(clamp(a, {}, 1)), "a.clamp(max=1)", {{real({3, 11})}, {integers({9}, -3, 4)}}},
      {OP(clamp(a, 0.5)), "a.clamp(min=0.5)", {{real({3, 11})}, {integers({9}, -3, 4)}}},

      {OP(add(a, b)), "a + b", two()},
      {OP(add(a, b, 0.5)), "torch.add(a, b, alpha=0.5)", pair},
      {OP(sub(a, b, 3)), "torch.sub(a, b, alpha=3)", two()},
      {OP(mul(a, b)), "a * b", two()},
      {OP(div(a, b)), "a / b", two(0.5, 3)},
      {OP(pow(a, b)), "a ** b", two(0.5, 2)},
      {OP(maximum(a, b)), "torch.maximum(a, b)", two()},
      {OP(minimum(a, b)), "torch.minimum(a, b)", two()},
      {OP(lerp(a, b, 0.25) + lerp(a, b, 0.75) * 2), "a.lerp(b, 0.25) + a.lerp(b, 0.75) * 2", pair},
      {OP(remainder(a, b)),
       "a % b",
       {{real({3, 11}, -5, 5), positive({11})}, {real({9}), real({9}, -2, -1)}}},
      {OP(floor_divide(a, b)), "a // b", {{constant({3, 11}, -5, 5), constant({11})}}},
      {OP(2 - a * 3 + 1.5 / (a + 4)), "2 - a * 3 + 1.5 / (a + 4)", small},
      {OP(pow(2, a)), "2 ** a", small},
      {OP(stack({pow(a, 2), pow(a, 3), pow(a, 0.5), pow(a, -0.5), pow(a, -1), pow(a, 1.7), pow(a, 0)})),
       "torch.stack([a ** p for p in (2, 3, 0.5, -0.5, -1, 1.7, 0)])",
       {{positive({3, 11})}}},
      {OP(a * a + a), "a * a + a", small},
      {OP(stack({a + b, a - b, a * b, a % b, floor_divide(a, b), maximum(a, b), pow(a, abs(b)), -a, sign(a),
                 floor(a)})),
       "torch.stack([a + b, a - b, a * b, a % b, a // b, a.maximum(b), a ** b.abs(), -a, a.sign(), "
       "a.floor()])",
       whole},
      {OP(a * b), "a * b", {{real({4, 9}), integers({9}, -3, 4)}, {real({4, 9}), mask({4, 1})}}},

      {OP(stack({eq(a, b), ne(a, b), lt(a, b), le(a, b), gt(a, b), ge(a, b)})),
       "torch.stack([a == b, a != b, a < b, a <= b, a > b, a >= b])", tied},
      {OP(stack({a > 0.5, 1 >= a})),
       "torch.stack([a > 0.5, 1 >= a])",
       {{real({3, 11})}, {integers({9}, 0, 3)}}},
      {OP(stack({logical_and(a, b), logical_or(a, b), logical_xor(a, b), logical_not(a)})),
       "torch.stack([a & b, a | b, a ^ b, ~a])", masks},
      {OP(stack({isnan(a / b), isinf(a / b), isfinite(a / b)})),
       "torch.stack([(a / b).isnan(), (a / b).isinf(), (a / b).isfinite()])",
       {{integers({33}, -1, 2), integers({33}, 0, 2)}}},
      {OP(where(a, b, c)),
       "torch.where(a, b, c)",
       {{mask({3, 1, 9}), real({5, 9}), real({3, 5, 1})}, {mask({0}), real({}), real({0})}}},
      {OP(where(a, 2, b)),
       "torch.where(a, 2, b)",
       {{mask({19}), real({19})}, {mask({19}), integers({19}, 5, 9)}}},
      {OP(masked_fill(a, b, -1.5)), "a.masked_fill(b, -1.5)", {{real({3, 11}), mask({11})}}},

      {OP(a.clone().add_(b, 2).mul_(b).sub_(1).div_(b + 3)),
       "a.clone().add_(b, alpha=2).mul_(b).sub_(1).div_(b + 3)", pair},
      {OP((a * 1).relu_().clamp_({}, 1)), "a.relu().clamp(max=1)", small},
      {OP(a.clone().lerp_(b, 0.25)), "a.clone().lerp_(b, 0.25)", pair},
      {OP(a.clone().copy_(b) * a), "a.clone().copy_(b) * a", pair},
      {OP(a.clone().fill_(3) * a), "a.clone().fill_(3) * a", small},
      {OP(a.clone().masked_fill_(b, 1)), "a.clone().masked_fill_(b, 1)", {{real({3, 11}), mask({11})}}},
      {OP(a.to(kFloat64).to(a.dtype()).contiguous()), "a.clone()", one()},
  };
}

}  // namespace ramet::testing
