// Products of a few rows and a large matrix, in each format that the matrix may have, against float64.

#include <ramet/core/compressed.h>
#include <ramet/core/ops/factors.h>
#include <ramet/core/random.h>
#include <ramet/core/runtime/quantized_rows.h>
#include <ramet/core/threads.h>

#include <cmath>

#include "support/assertions.h"

namespace ramet {
namespace {

/// Neither is a multiple of any block or tile.
constexpr int64_t kThinDepth = 167;
constexpr int64_t kThinColumns = 403;

/// Plain, and in each format.
std::vector<Tensor> thin_weights(const Tensor& values) {
  return {values, compress(values, Compression::BFloat16), compress(values, Compression::Int8),
          compress(values, Compression::Int4)};
}

Tensor thin_reference(const Tensor& x, const Tensor& weight) {
  return linear(x.to(kCPU, kFloat64), weight.clone().to(kCPU, kFloat64));
}

TEST(Matmul, FewRowsTakeEachFormatAndRoundItAsACastWould) {
  manual_seed(5);
  for (const Tensor& weight : thin_weights(randn({kThinColumns, kThinDepth}) / 16)) {
    for (const int64_t rows : {1, 2, 3, 4, 7, 16, 17}) {
      const Tensor x = randn({rows, kThinDepth});
      EXPECT_CLOSE(linear(x, weight), thin_reference(x, weight), 1e-5) << rows;
      // A result in float32 shows each weight's rounding.
      const Tensor out = empty({rows, kThinColumns});
      kernels::matmul(out, x.to(kBFloat16), as_weight_factor(weight, kBFloat16).t(), {}, Activation::None);
      EXPECT_CLOSE(out, thin_reference(x.to(kBFloat16), weight.to(kBFloat16)), 1e-5) << rows;
    }
  }
}

TEST(Matmul, AFewRowsGetTheirOwnBitsOnAnyThreads) {
  const Device many("cpu:4");
  set_num_threads(many, 6);
  manual_seed(6);
  const Tensor x = randn({15, kThinDepth}, kCPU);
  for (const Tensor& weight : thin_weights(randn({kThinColumns, kThinDepth}, kCPU))) {
    for (const bool quantized : {false, true}) {
      const QuantizedRowsGuard guard(quantized);
      const Tensor together = linear(x.to(many), copy_as_held(weight, many)).to(kCPU);
      for (const int64_t row : {0, 6, 14}) EXPECT_TRUE(linear(x[row], weight).equal(together[row]));
    }
  }
}

TEST(Matmul, QuantizedRowsKeepFifteenBitsOfEachBlock) {
  manual_seed(7);
  Tensor values = randn({kThinColumns, kThinDepth}, kCPU);
  Tensor x = randn({6, kThinDepth}, kCPU);
  // The largest sums of integers, zeros, and an outlier that must not spoil the other blocks.
  values[0].fill_(-1);
  x[0].fill_(-3);
  x[1].zero_();
  x[2][5].fill_(1e4);
  values.narrow(1, 0, kernels::kBlockValues).narrow(0, 1, 9).zero_();
  x[3].mul_(1e-20);
  x[4].mul_(1e20);
  for (const Compression format : {Compression::Int8, Compression::Int4}) {
    const Tensor weight = compress(values, format);
    const Tensor exact = linear(x, weight);
    const QuantizedRowsGuard guard(true);
    const Tensor rounded = linear(x, weight);
    EXPECT_FALSE(rounded.equal(exact));
    // Each value errs by at most half a step of its block.
    std::vector<Tensor> steps;
    for (const Tensor& block : x.abs().split(kernels::kBlockValues, 1))
      steps.push_back(block.amax({1}, /*keepdim=*/true).expand(block.sizes()) / 16383);
    const Tensor bound = thin_reference(cat(steps, 1) / 2, weight.clone().abs());
    EXPECT_TRUE(((rounded.to(kFloat64) - thin_reference(x, weight)).abs() <= bound).all().item<bool>());

    for (const double broken : {std::nan(""), HUGE_VAL}) {
      const Tensor row = x[5].clone();
      row[kThinDepth - 1].fill_(broken);
      EXPECT_FALSE(isfinite(linear(row, weight)).any().item<bool>());
    }
  }
}

}  // namespace
}  // namespace ramet
