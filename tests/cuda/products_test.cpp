// Matrix products, convolutions and attention on a GPU, real or simulated.

#include <ramet/core/random.h>

#include "cuda/references.h"

namespace ramet::testing {
namespace {

enum class Storage : uint8_t { Rows, Columns, RowsWithGaps, ColumnsWithGaps };
constexpr std::array kStorages = {Storage::Rows, Storage::Columns, Storage::RowsWithGaps,
                                  Storage::ColumnsWithGaps};

/// One with gaps also starts at an odd element.
Tensor random_factor(Dims sizes, DType dtype, Storage storage) {
  const bool by_columns = storage == Storage::Columns || storage == Storage::ColumnsWithGaps;
  const int64_t gap = storage >= Storage::RowsWithGaps ? 3 : 0;
  if (by_columns) std::swap(sizes.back(), sizes[sizes.size() - 2]);
  sizes.back() += gap;
  const Tensor lines = random_on_gpu(sizes, dtype, 0.5).slice(-1, gap);
  return by_columns ? lines.transpose(-1, -2) : lines;
}

void check_matmul(DType result, const Tensor& a, const Tensor& b, const Tensor& bias = {},
                  Activation activation = Activation::None) {
  Tensor expected = matmul(exact(a), exact(b));
  if (bias.defined()) expected = expected + exact(bias);
  const Tensor out = empty(expected.sizes(), {result, kGpu});
  kernels::matmul(out, a, b, bias, activation);
  EXPECT_CLOSE(out, activation == Activation::Relu ? relu(expected) : expected, tolerance_of(result))
      << a.dtype() << " " << a.sizes() << " by " << a.strides() << " @ " << b.sizes() << " by "
      << b.strides();
}

class OnGpu : public ::testing::Test {
  void SetUp() override { manual_seed(1); }
};
using GpuMatmul = OnGpu;
using GpuConv = OnGpu;
using GpuAttention = OnGpu;

TEST_F(GpuMatmul, TakesFactorsInEveryLayout) {
  // In a square product, a wrong transposition still fits.
  const std::vector<std::pair<Dims, Dims>> shapes = {
      {{5, 7}, {7, 3}}, {{16, 16}, {16, 16}}, {{1, 6}, {6, 4}},       {{4, 6}, {6, 1}},
      {{3, 1}, {1, 5}}, {{1, 1}, {1, 1}},     {{3, 4, 5}, {3, 5, 2}}, {{2, 3, 4}, {2, 4, 1}}};
  for (const DType dtype : kRealTypes) {
    for (const auto& [a, b] : shapes) {
      for (const Storage left : kStorages) {
        for (const Storage right : kStorages)
          check_matmul(dtype, random_factor(a, dtype, left), random_factor(b, dtype, right));
      }
    }
  }
}

TEST_F(GpuMatmul, KeepsAFloat32ResultOfNarrowFactorsUnrounded) {
  for (const DType dtype : {kBFloat16, kFloat16}) {
    check_matmul(kFloat32, random_factor({10, 33}, dtype, Storage::Columns), random_on_gpu({33, 7}, dtype));
    check_matmul(kFloat32, random_factor({16, 64}, dtype, Storage::Columns), random_on_gpu({64, 32}, dtype));
  }
}

TEST_F(GpuMatmul, AddsTheBiasAndThenRectifies) {
  for (const DType dtype : kRealTypes) {
    const Tensor biases = random_on_gpu({9}, kernels::compute_dtype(dtype));
    for (const Tensor& bias : {biases.slice(0, 0, 8), biases.slice(0, 1), Tensor()}) {
      for (const Activation activation : {Activation::None, Activation::Relu}) {
        check_matmul(dtype, random_on_gpu({6, 8}, dtype), random_factor({8, 8}, dtype, Storage::Columns),
                     bias, activation);
        check_matmul(dtype, random_on_gpu({2, 3, 5}, dtype), random_on_gpu({2, 5, 8}, dtype), bias,
                     activation);
      }
    }
  }
}

// cuBLASLt's manual does not say. If this fails on a GPU, the fused ReLU hides runs that have diverged.
TEST_F(GpuMatmul, RectifyingKeepsANaN) {
  for (const DType dtype : kRealTypes) {
    const Tensor a = full({16, 16}, std::nan(""), dtype).to(kGpu);
    const Tensor out = empty_like(a);
    kernels::matmul(out, a, a, random_on_gpu({16}, kernels::compute_dtype(dtype)), Activation::Relu);
    EXPECT_TRUE(std::isnan(exact(out)[0][0].item<double>())) << dtype;
  }
}

TEST_F(GpuMatmul, TakesMoreMatricesThanAGridHasRows) {
  check_matmul(kFloat32, random_on_gpu({70000, 1, 2}, kFloat32), random_on_gpu({70000, 2, 1}, kFloat32));
}

TEST_F(GpuConv, MatchesTheCpuWithStridesPaddingDilationAndGroups) {
  for (const DType dtype : kRealTypes) {
    for (const ConvCase& conv : kConvCases) {
      SCOPED_TRACE(::testing::Message() << dtype << " " << conv.x);
      check_conv(conv, dtype);
    }
  }
}

TEST_F(GpuConv, TakesImagesAtAnyAddress) {
  const Tensor x = random_on_gpu({2, 3, 3, 3}, kFloat32).contiguous(MemoryFormat::ChannelsLast).slice(0, 1);
  const Tensor weight = random_on_gpu({2, 3, 2, 2}, kFloat32);
  EXPECT_CLOSE(conv2d(x, weight), conv2d(exact(x), exact(weight)), tolerance_of(kFloat32));
}

TEST_F(GpuConv, RepeatsBitForBit) {
  const Tensor x = random_on_gpu({8, 4, 12, 12}, kFloat32).contiguous(MemoryFormat::ChannelsLast);
  const auto gradient = [&] {
    Tensor out = empty({4, 4, 3, 3}, x.options(), MemoryFormat::ChannelsLast);
    kernels::conv_weight_gradient(out, x, x, {{1, 1}, {1, 1}, {1, 1}, 1});
    return out.cpu();
  };
  EXPECT_TRUE(gradient().equal(gradient()));
}

TEST_F(GpuAttention, TakesOddSizesAndGroupedHeads) {
  for (const DType dtype : kRealTypes) {
    SCOPED_TRACE(dtype);
    check_attention(random_attention(dtype, {2, 4, 5, 6}, {2, 2, 37, 6}, 3, /*causal=*/false));
    check_attention(random_attention(dtype, {1, 2, 1, 1}, {1, 1, 1, 1}, 1, /*causal=*/false));
    check_attention(random_attention(dtype, {1, 2, 1, 8}, {1, 2, 9, 8}, 8, /*causal=*/false));
  }
}

TEST_F(GpuAttention, HidesTheFutureAtAnyOffsetOverSeveralTiles) {
  auto inputs = random_attention(kFloat32, {1, 1, 131, 4}, {1, 1, 140, 4}, 4, /*causal=*/true);
  for (const int64_t offset : {0, 9, -129, 500}) {
    SCOPED_TRACE(offset);
    inputs.causal_offset = offset;
    check_attention(inputs);
  }
}

TEST_F(GpuAttention, BroadcastsABiasThatHidesAWholeRow) {
  auto inputs = random_attention(kFloat64, {2, 3, 4, 5}, {2, 3, 6, 5}, 5, /*causal=*/false);
  const Tensor bias = randn({2, 1, 4, 6}, kFloat64);
  bias[1][0][2].fill_(-std::numeric_limits<double>::infinity());
  inputs.bias = bias.to(kGpu).expand({2, 3, 4, 6});
  inputs.key = inputs.key.slice(0, 0, 1).expand({2, 3, 6, 5});
  check_attention(inputs);
}

TEST_F(GpuAttention, DropsWhatTheCpuDrops) {
  for (const DType dtype : {kFloat32, kBFloat16}) {
    auto inputs = random_attention(dtype, {1, 2, 130, 8}, {1, 1, 133, 8}, 8, /*causal=*/true);
    inputs.dropout_p = 0.25;
    inputs.stream = {.key = 7, .offset = 3};
    check_attention(inputs);
  }
}

TEST_F(GpuAttention, MatchesTheDefinitionOnShapesForCudnn) {
  for (const DType dtype : {kBFloat16, kFloat16}) {
    SCOPED_TRACE(dtype);
    check_attention(random_attention(dtype, {2, 2, 64, 16}, {2, 2, 64, 16}, 16, /*causal=*/true));
    check_attention(random_attention(dtype, {1, 4, 64, 16}, {1, 2, 128, 16}, 8, /*causal=*/false));
  }
}

}  // namespace
}  // namespace ramet::testing
