// Random draws by given probabilities.

#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/kernels/random.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/ordering_support.h>

namespace ramet {
namespace {

/// Float64 in (0, 1), keyed as the elements of `keyed_as` would be. Each has 52 random bits if `fine`, and
/// else 32, which are drawn four times as fast.
Tensor open_uniform(const Dims& sizes, const Tensor& keyed_as, bool fine) {
  using Kind = kernels::Distribution::Kind;
  const Tensor drawn = empty(sizes, {kFloat64, keyed_as.device()});
  kernels::random(drawn, RandomStream::next(keyed_as),
                  {fine ? Kind::Integer : Kind::Uniform, 0, fine ? int64_t{1} << 52 : 1});
  return fine ? (drawn + 0.5) * 0x1p-52 : drawn + 0x1p-33;
}

/// Each category gets an interval of integers. Their sums are exact in any order, so all devices find the
/// same intervals, and that of a zero weight is empty.
Tensor drawn_with_replacement(const Tensor& shares_of_largest, const Tensor& uniform) {
  const auto categories = static_cast<uint64_t>(shares_of_largest.size(1));
  const double widest = std::ldexp(1.0, 62 - static_cast<int>(std::bit_width(categories)));
  const Tensor ends = cumsum(round(shares_of_largest * widest).to(kInt64), 1);
  const Tensor total = ends.narrow(1, -1, 1);
  return intervals_of(minimum((uniform * total).to(kInt64), total - 1), ends);
}

/// The largest logarithms plus Gumbel noise come in the order in which draws one by one would take them.
Tensor drawn_without_replacement(const Tensor& weights, const Tensor& uniform, int64_t count) {
  const Tensor scores = log(weights) - log(-log(uniform));
  Tensor drawn = empty({weights.size(0), count}, {kInt64, weights.device()});
  kernels::sort_rows(drawn, scores.contiguous(), /*descending=*/true);
  return drawn;
}

/// In float32, a probability of 1e-8 would come true six times too often.
Tensor happens_with(const Operand& probability, const Tensor& like) {
  return rand(like.sizes(), {kFloat64, like.device()}) < probability;
}

}  // namespace

Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement) {
  const Op op("multinomial", {weights},
              {{"num_samples", Scalar(num_samples)}, {"replacement", Scalar(replacement)}});
  op.check_floating(weights, "the weights");
  op.check((weights.dim() == 1 || weights.dim() == 2) && weights.size(-1) > 0,
           "the weights must be [categories] or [rows, categories], but have sizes {}", weights.sizes());
  op.check(num_samples > 0, "the number of samples must be positive, but is {}", num_samples);
  op.check(replacement || num_samples <= weights.size(-1),
           "{} samples cannot be drawn from {} categories without replacement", num_samples,
           weights.size(-1));
  const Tensor rows = weights.detach().to(kFloat64).contiguous().view({-1, weights.size(-1)});
  const Tensor largest = amax(rows, 1, /*keepdim=*/true);
  reject_faults(op, logical_or(amin(rows, 1, /*keepdim=*/true) < 0, logical_not(isfinite(largest))),
                "a row of weights holds a negative number, NaN or an infinity");
  reject_faults(op, largest == 0, "a row of weights holds only zeros");

  Dims sizes = weights.sizes();
  sizes.back() = num_samples;
  // Without replacement, the draws from a vector depend on each other. They cannot be shared out as samples
  // are, so they count as one draw for the whole batch.
  const auto uniform = [&](int64_t per_row, bool fine) {
    const Dims numbers{rows.size(0), per_row};
    const Dims keyed = weights.dim() == 2 ? numbers : (replacement ? sizes : Dims());
    return open_uniform(numbers, alias(rows, keyed, Dims::filled(keyed.size(), 0), 0), fine);
  };
  if (replacement || num_samples == 1)
    return op.done(drawn_with_replacement(rows / largest, uniform(num_samples, /*fine=*/true)).view(sizes));
  reject_faults(op, sum(rows > 0, 1) < num_samples,
                "a row has too few weights above zero for so many samples without replacement");
  return op.done(
      drawn_without_replacement(rows, uniform(rows.size(1), /*fine=*/false), num_samples).view(sizes));
}

Tensor bernoulli(const Tensor& probabilities) {
  const Op op("bernoulli", {probabilities});
  op.check_floating(probabilities, "the probabilities");
  const Tensor p = probabilities.detach();
  reject_faults(op, logical_not(logical_and(p >= 0, p <= 1)), "a probability does not lie between 0 and 1");
  return op.done(happens_with(p, p).to(p.dtype()));
}

const Tensor& Tensor::bernoulli_(double p) const {
  const Op op("bernoulli_", {*this, p});
  op.check(p >= 0 && p <= 1, "the probability must lie between 0 and 1, but is {}", p);
  return op.in_place(
      *this, /*others_need_grad=*/false, [&] { kernels::copy(device(), *this, happens_with(p, *this)); },
      [&](const Tensor& old) { return old.copy_(happens_with(p, old)); });
}

Tensor Tensor::multinomial(int64_t num_samples, bool replacement) const {
  return ramet::multinomial(*this, num_samples, replacement);
}

}  // namespace ramet
