// Attention for real work on a GPU, real or simulated.

#include <gmock/gmock.h>
#include <ramet/core/kernels/graph.h>
#include <ramet/core/random/key_table.h>

#include "cuda/attention_cases.h"

namespace ramet::testing {
namespace {

/// None of these may lose flash attention, on a GPU that has it.
class FlashAttention : public ::testing::Test {
  void SetUp() override {
    if (!has_fast_bfloat16(kGpu)) GTEST_SKIP() << "this GPU has no flash attention";
    manual_seed(1);
  }
  void TearDown() override {
    cuda::set_allow_cudnn_dropout(false);
    cuda::set_deterministic(true);
    EXPECT_THAT(warnings_.messages(), ::testing::IsEmpty());
  }

  WarningCollector warnings_;
};

/// float32 takes our tiles, which must mean the same.
constexpr std::array kBothPaths = {kBFloat16, kFloat32};

TEST_F(FlashAttention, TakesAnyLengthAndHeadSize) {
  expect_attention_as_on_cpu({2, 2, 197, 16}, 2, 197, {});
  expect_attention_as_on_cpu({1, 4, 77, 16}, 2, 77, {.is_causal = true}, kFloat16);
  expect_attention_as_on_cpu({2, 2, 9, 12}, 1, 70, {});
  expect_attention_as_on_cpu({1, 2, 70, 8}, 1, 5, {.is_causal = true});
}

TEST_F(FlashAttention, TakesLengthsForEachSample) {
  const Tensor lengths = tensor({70, 1, 0, 33});
  for (const DType dtype : kBothPaths) {
    expect_attention_as_on_cpu({4, 2, 70, 8}, 1, 70, {.query_lengths = lengths, .key_lengths = lengths},
                               dtype);
    expect_attention_as_on_cpu({4, 1, 20, 8}, 1, 70, {.is_causal = true, .key_lengths = lengths}, dtype);
  }
  cuda::set_deterministic(false);
  expect_attention_as_on_cpu({4, 2, 70, 8}, 1, 70, {.key_lengths = lengths});
}

TEST_F(FlashAttention, TakesPackedSegments) {
  const Tensor offsets = tensor({0, 40, 40, 41, 100, 103, 110, 130, 150, 190});
  for (const DType dtype : kBothPaths) {
    for (const bool causal : {false, true}) {
      expect_attention_as_on_cpu({1, 2, 197, 8}, 1, 197,
                                 {.is_causal = causal, .segment_offsets = offsets, .max_segment_length = 59},
                                 dtype);
    }
  }
}

TEST_F(FlashAttention, TakesWindows) {
  for (const DType dtype : kBothPaths) {
    expect_attention_as_on_cpu({1, 1, 192, 8}, 1, 192, {.is_causal = true, .window = 20}, dtype);
    expect_attention_as_on_cpu({1, 1, 150, 8}, 1, 150, {.window = 7}, dtype);
    expect_attention_as_on_cpu({2, 1, 50, 8}, 1, 50, {.window = 7, .key_lengths = tensor({50, 9})}, dtype);
    expect_attention_as_on_cpu({1, 2, 1, 8}, 1, 50, {.is_causal = true, .causal_offset = 49, .window = 7},
                               dtype);
  }
}

TEST_F(FlashAttention, TakesOperandsAtAnyAddress) {
  AttentionOperands x = random_operands({2, 2, 64, 9}, 2, 64, kBFloat16).to(kGpu, kBFloat16);
  x = {x.query.slice(3, 1), x.key.slice(3, 1), x.value.slice(0, 0, 1).expand({2, -1, -1, -1}).slice(3, 0, 8),
       x.grad_out.slice(3, 1)};
  EXPECT_CLOSE(attend(x, {}), attend(x.to(kCPU, kFloat64), {}), 2 * tolerance_of(kBFloat16));
}

TEST_F(FlashAttention, ReportsABadLengthAndStaysInBounds) {
  const AttentionOperands x = random_operands({1, 1, 9, 8}, 1, 9, kBFloat16).to(kGpu, kBFloat16);
  EXPECT_ERROR(attend(x, {.key_lengths = tensor({100000})}).cpu(), "key length 100000");
  EXPECT_ERROR(attend(x, {.segment_offsets = tensor({0, 8, -70, 9}), .max_segment_length = 8}).cpu(),
               "segment offset -70");
}

TEST_F(FlashAttention, DropsTheSameWeightsInBothPasses) {
  cuda::set_allow_cudnn_dropout(true);
  cuda::set_deterministic(false);  // Blackwell has no other dropout.
  const Tensor kept = checked_dropout_mask({2, 2, 70, 64}, {.dropout_p = 0.25});
  EXPECT_NEAR(kept.to(kFloat64).mean().item<double>(), 0.75, 0.02);
  EXPECT_FALSE(kept[0].equal(kept[1]));
  checked_dropout_mask({2, 1, 64, 64},
                       {.dropout_p = 0.5, .is_causal = true, .key_lengths = tensor({64, 20})});
}

TEST_F(FlashAttention, ReplaysInAGraphWithNewLengthsAndMasks) {
  cuda::set_allow_cudnn_dropout(true);
  const Tensor x = random_on_gpu({2, 2, 64, 16}, kBFloat16).set_requires_grad();
  const Tensor lengths = tensor({64, 5}, kGpu);
  const auto gradient = [&](uint64_t step) {
    const KeyedRandomGuard random({.seed = 1, .step = step});
    scaled_dot_product_attention(x, x, x, {.dropout_p = 0.2, .is_causal = true, .key_lengths = lengths})
        .square()
        .sum()
        .backward();
    Tensor grad = x.grad();
    x.set_grad({});
    return grad;
  };
  const Tensor result = empty_like(gradient(0));
  KeyTable keys(kGpu);
  const auto graph = kernels::capture_graph(kGpu, [&] {
    const KeyTable::Guard in_table(keys);
    result.copy_(gradient(0));
  });
  lengths.copy_(tensor({17, 64}));
  keys.fill(1, 7);
  graph->replay();
  EXPECT_TRUE(result.cpu().equal(gradient(7).cpu()));
  EXPECT_FALSE(result.cpu().equal(gradient(8).cpu()));
}

}  // namespace
}  // namespace ramet::testing
