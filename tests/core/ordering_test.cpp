// What the op table cannot show of scans, sorts, masks and draws.

#include <ramet/core/random.h>
#include <ramet/core/runtime/assumed_sizes.h>
#include <ramet/core/runtime/warning.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/assertions.h"
#include "support/devices.h"

namespace ramet {
namespace {

using Positions = std::vector<int64_t>;

Positions positions_in(const Tensor& x) { return x.to_vector<int64_t>(); }

/// Whether the share of true `events` is within 4.5 standard deviations of `p`.
::testing::AssertionResult happens_at_rate(const Tensor& events, double p) {
  const auto share = mean(events.to(kFloat64)).item<double>();
  if (std::abs(share - p) <= 4.5 * std::sqrt(p * (1 - p) / static_cast<double>(events.numel())))
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "the share is " << share << ", and not " << p;
}

TEST(Ordering, LongSumsKeepTheDigitsOfTheirDtype) {
  // Two levels of chunks on a GPU, across the lines; along one, that would take too long to simulate.
  const int64_t length = testing::on_gpu ? 40'000 : 500'000;
  for (const auto& [dtype, tolerance] : {std::pair(kFloat32, 1e-7), std::pair(kBFloat16, 4e-3)}) {
    for (const int64_t columns : {1, 2}) {
      const Tensor x = full({length / columns, columns}, 0.1, dtype);
      const Tensor expected = arange(1, x.size(0) + 1, kFloat64).unsqueeze(1) * x[0].to(kFloat64);
      EXPECT_EQ(cumsum(x, 0).dtype(), dtype);
      EXPECT_CLOSE(cumsum(x, 0), expected, tolerance);
    }
  }
}

TEST(Ordering, LongProductsAndTheirGradientsKeepTheirDigits) {
  constexpr int64_t kLength = 2500;
  for (const Dims& sizes : {Dims{kLength, 1}, Dims{kLength, 2}}) {
    const Tensor x = full(sizes, 0.999).set_requires_grad();
    const auto factor = x[0][0].item<double>();
    const Tensor y = cumprod(x, 0);
    sum(y).backward();
    const Tensor powers =
        exp(arange(kLength + 1, kFloat64) * std::log(factor)).unsqueeze(1).expand({-1, sizes[1]});
    EXPECT_CLOSE(y, powers.narrow(0, 1, kLength), 1e-7);
    // Each gradient is a geometric series.
    EXPECT_CLOSE(x.grad(), (powers.narrow(0, 0, kLength) - powers[kLength]) / (1 - factor), 3e-7);
  }
}

TEST(Ordering, WhatOverflowsAfterAZeroCountsForNothing) {
  const Tensor x = cat({tensor({3.0, 0.0, 0.0}), full(2100, 8.0)}).set_requires_grad();
  const Tensor y = cumprod(x, 0);
  sum(y).backward();
  EXPECT_CLOSE(y, pad(tensor({3.0}), {0, 2102}), 0);
  EXPECT_CLOSE(x.grad(), pad(tensor({1.0, 3.0}), {0, 2101}), 0);
}

TEST(Ordering, ScansOfIntegersAreExactAndAutocastGivesFloat32) {
  constexpr int64_t kLarge = (int64_t{1} << 60) + 1;
  EXPECT_EQ(positions_in(cumsum(tensor<int64_t>({kLarge, 1, -kLarge}), 0)),
            (Positions{kLarge, kLarge + 1, 1}));
  EXPECT_EQ(cumsum(full(300, 200, kUInt8), 0)[-1].item<int64_t>(), 60000);
  const AutocastGuard autocast;
  EXPECT_EQ(cumsum(ones(2, kBFloat16), 0).dtype(), kFloat32);
  EXPECT_EQ(cumprod(ones(2, kBFloat16), 0).dtype(), kFloat32);
}

TEST(Ordering, NanIsLargestAndBothZerosAreEqual) {
  for (const DType dtype : {kBFloat16, kFloat16, kFloat32, kFloat64}) {
    const Tensor x = tensor<double>({-NAN, 0.0, HUGE_VAL, -0.0, NAN, -HUGE_VAL, 0.0, -1}, dtype);
    EXPECT_EQ(positions_in(argsort(x)), (Positions{5, 7, 1, 3, 6, 2, 0, 4}));
    EXPECT_EQ(positions_in(argsort(x, 0, /*descending=*/true)), (Positions{0, 4, 2, 1, 3, 6, 7, 5}));
    EXPECT_EQ(positions_in(topk(pad(x, {0, 60}), 3).indices), (Positions{0, 4, 2}));
    EXPECT_EQ(positions_in(nonzero(x)), (Positions{0, 2, 4, 5, 7}));
  }
}

TEST(Ordering, SortsAndTopkAgreeWithAStableSort) {
  manual_seed(4);
  const Tensor extremes = tensor<int64_t>({INT64_MAX, INT64_MIN, 0, INT64_MAX, -1, INT64_MIN}).repeat(20);
  for (const Tensor& x : {randn(1031), randn(333, kFloat64), randint(-4, 5, 1200), arange(500), extremes}) {
    const std::vector<double> values = x.to_vector<double>();
    for (const bool largest : {false, true}) {
      Positions expected(values.size());
      std::iota(expected.begin(), expected.end(), 0);
      std::ranges::stable_sort(expected, {}, [&](int64_t i) { return largest ? -values[i] : values[i]; });
      for (const int64_t k : Positions{1, 7, 33, 64, x.numel()}) {
        const auto [best, at] = topk(x, k, 0, largest);
        EXPECT_EQ(positions_in(at), Positions(expected.begin(), expected.begin() + k)) << x.dtype() << k;
        EXPECT_TRUE(best.equal(index_select(x, 0, at)));
      }
    }
  }
}

TEST(Ordering, ResultsAreContiguousAndTheirOwn) {
  const Tensor x = randn({3, 4});
  for (const Tensor& y : {sort(x, 0).values, argsort(x, 0), cumsum(x, 0), cumsum(x[0][0], 0), diff(x, 0),
                          roll(x, 0), repeat_interleave(x, 1), repeat_interleave(x[0][0], 3)}) {
    EXPECT_TRUE(y.is_contiguous());
    EXPECT_FALSE(y.is_alias_of(x));
  }
}

TEST(Ordering, MaskedScatterMayReadWhatItWrites) {
  const Tensor x = arange(6);
  x.slice(0, 1).masked_scatter_(tensor({true, false, true, true, false}), x);
  EXPECT_EQ(positions_in(x), (Positions{0, 0, 2, 1, 2, 5}));
}

TEST(Ordering, MultinomialFollowsTheWeights) {
  manual_seed(5);
  const std::vector<double> p{0, 0.5, 0.1, 0, 0.4, 0};
  const Tensor weights = tensor(p, kFloat64) * 1e300;
  const Tensor many = multinomial(weights, 6000, /*replacement=*/true);
  const Tensor single = multinomial(weights.expand({3000, -1}), 1);
  const Tensor pairs = multinomial(weights.expand({3000, -1}), 2);
  for (int64_t i = 0; i < std::ssize(p); ++i) {
    EXPECT_TRUE(happens_at_rate(many == i, p[i])) << i;
    EXPECT_TRUE(happens_at_rate(single == i, p[i])) << i;
    for (int64_t j = 0; j < std::ssize(p); ++j) {
      const Tensor drawn = logical_and(pairs.select(1, 0) == i, pairs.select(1, 1) == j);
      EXPECT_TRUE(happens_at_rate(drawn, i == j ? 0 : p[i] * p[j] / (1 - p[i]))) << i << ", then " << j;
    }
  }
  EXPECT_EQ(positions_in(multinomial(tensor<double>({0, 1e-300, 0, 1e300}, kFloat64), 2)), (Positions{3, 1}));
}

TEST(Ordering, BernoulliFollowsItsProbabilities) {
  manual_seed(6);
  const std::vector<double> p{0, 0.03125, 0.75, 1};
  const Tensor drawn = bernoulli(tensor(p, kBFloat16).expand({5000, -1}));
  EXPECT_EQ(drawn.dtype(), kBFloat16);
  for (int64_t i = 0; i < std::ssize(p); ++i) {
    EXPECT_TRUE(happens_at_rate(drawn.select(1, i), p[i]));
    EXPECT_TRUE(happens_at_rate(empty({50, 100}, kUInt8).t().bernoulli_(p[i]), p[i]));
  }
}

TEST(Ordering, PartsOfABatchDrawWhatTheWholeDrawsOnTheCpu) {
  const Tensor weights = rand({6, 50}, kCPU);
  const auto draws = [&](int64_t first, int64_t count, Device device) {
    const KeyedRandomGuard random({.seed = 7, .step = 2, .first_sample = first, .samples = count});
    const Tensor own = weights.narrow(0, first, count).to(device);
    const Tensor shared = weights[0].to(device);
    return cat({multinomial(own, 1), multinomial(own, 5), multinomial(own, 5, true),
                bernoulli(own).to(kInt64), empty_like(own, kInt64).bernoulli_(),
                multinomial(shared, count, true).unsqueeze(1), multinomial(shared, 4).expand({count, -1}),
                multinomial(shared, 1).expand({count, -1})},
               1)
        .cpu();
  };
  const Device device = testing::device(0);
  EXPECT_TRUE(cat({draws(0, 3, device), draws(3, 2, device), draws(5, 1, device)}).equal(draws(0, 6, kCPU)));
}

TEST(Ordering, BadValuesAreErrorsByTheTimeTheHostReads) {
  for (const bool replacement : {false, true}) {
    for (const double bad : std::vector<double>{-1, NAN, HUGE_VAL}) {
      EXPECT_ERROR(multinomial(tensor<double>({1, 1, 1, 2, bad, 2}).view({2, 3}), 2, replacement).cpu(),
                   "multinomial", "negative number, NaN or an infinity", "position 1");
    }
    EXPECT_ERROR(multinomial(zeros(3), 2, replacement).cpu(), "multinomial", "only zeros");
  }
  EXPECT_ERROR(multinomial(tensor({1.0, 0.0, 2.0}), 3).cpu(), "multinomial", "too few weights above zero");
  for (const double bad : std::vector<double>{-0.1, 1.1, NAN})
    EXPECT_ERROR(bernoulli(tensor({0.5, bad})).cpu(), "bernoulli", "between 0 and 1", "position 1");
  EXPECT_ERROR(masked_scatter(ones(3), ones(3, kBool), ones(2)).cpu(), "masked_scatter", "no element left");
  EXPECT_ERROR(repeat_interleave(ones(2), tensor({3, -1})), "repeat_interleave", "negative");
  EXPECT_ERROR(repeat_interleave(ones(2), tensor<int64_t>({INT64_MAX, 2})), "repeat_interleave", "too large");
}

TEST(Ordering, BadArgumentsAreNamed) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(cumsum(x, 2), "cumsum", "dimension 2");
  EXPECT_ERROR(diff(x, -1), "diff", "-1");
  EXPECT_ERROR(topk(x, 4), "topk", "k is 4", "3 elements");
  EXPECT_ERROR(topk(x, -1), "topk", "k is -1");
  EXPECT_ERROR(multinomial(x, 4), "multinomial", "4 samples", "3 categories");
  EXPECT_ERROR(multinomial(x, 0), "multinomial", "positive");
  EXPECT_ERROR(multinomial(x.unsqueeze(0), 1), "multinomial", "[1, 2, 3]");
  EXPECT_ERROR(x.bernoulli_(2), "bernoulli_", "2");
  EXPECT_ERROR(masked_select(x, x), "masked_select", "bool");
  EXPECT_ERROR(masked_scatter(x, x > 0, x.to(kFloat64)), "masked_scatter", "float64");
  EXPECT_ERROR(x[0].masked_scatter_(x > 0, x), "masked_scatter_", "does not fit");
  EXPECT_ERROR(repeat_interleave(x, -1), "repeat_interleave", "-1");
  EXPECT_ERROR(repeat_interleave(x, 1.5), "repeat_interleave", "integer");
  EXPECT_ERROR(repeat_interleave(x, tensor({1, 2}), 1), "repeat_interleave", "3 entries");
  EXPECT_ERROR(roll(x, {1, 2}, 0), "roll", "a shift for each");
}

TEST(Ordering, MetaRefusesOnlySizesThatDependOnValues) {
  const Tensor x = empty({2, 3}, kMeta);
  const Tensor counts = empty(3, {kInt64, kMeta});
  EXPECT_ERROR(nonzero(x), "nonzero", "depends on values");
  EXPECT_ERROR(masked_select(x, x > 0), "masked_select", "depends on values");
  EXPECT_ERROR(repeat_interleave(x, counts, 1), "repeat_interleave", "depends on values");
  EXPECT_EQ(repeat_interleave(x, 2, 1).sizes(), (Dims{2, 6}));
  EXPECT_EQ(masked_scatter(x, x > 0, x).sizes(), x.sizes());

  const WarningCollector warnings;
  {
    const AssumedSizesGuard assuming;
    EXPECT_EQ(nonzero(x).sizes(), (Dims{6, 2}));
    EXPECT_EQ(repeat_interleave(x, counts, 1).sizes(), x.sizes());
  }
  EXPECT_TRUE(warnings.messages().empty());
  EXPECT_ERROR(const AssumedSizesGuard assuming; masked_select(x, x > 0).view(2), "view");
  ASSERT_EQ(warnings.messages().size(), 1U);
  EXPECT_NE(warnings.messages()[0].find("masked_select"), std::string::npos);
}

}  // namespace
}  // namespace ramet
