// Fast paths are kept on each kind of GPU and version of cuDNN that has them, and are never lost in silence.

#include <cudnn.h>
#include <gmock/gmock.h>
#include <ramet/core/cuda/conv/conv_parts.h>

#include <cstdlib>

#include "cuda/attention_cases.h"
#include "cuda/simulator/control.h"
#include "cuda/simulator/versions.h"

namespace ramet::testing {
namespace {

using simulator::calls;
using simulator::fail_call;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const Device kT4("cuda:1");
const Device kA100("cuda:2");
const Device kB200("cuda:3");

/// With so little memory, a part of an attention holds 1 MiB of scores, and one key head may take 8 MiB.
[[maybe_unused]] const bool kConfigured = setenv("RAMET_SIMULATOR_DEVICES", "4", 1) == 0 &&
                                          setenv("RAMET_SIMULATOR_CAPABILITY", "90,75,80,100", 1) == 0 &&
                                          setenv("RAMET_SIMULATOR_MEMORY_MB", "128", 1) == 0;

// Refusals stay in the plan caches, so no two tests share a shape.
class SlowPaths : public ::testing::Test {
 protected:
  void SetUp() override { manual_seed(1); }
  void TearDown() override {
    simulator::set_cudnn_version(CUDNN_VERSION);
    cuda::set_allow_cudnn_dropout(false);
  }

  std::vector<std::string> warnings() const { return collector_.messages(); }
  int64_t cudnn_runs() const { return calls("cudnnBackendExecute") - runs_before_; }

 private:
  WarningCollector collector_;
  int64_t runs_before_ = calls("cudnnBackendExecute");
};

TEST_F(SlowPaths, DropoutNamesItsSwitchOnceAndKeepsTheCpusMasks) {
  for (int i = 0; i < 2; ++i) expect_attention_as_on_cpu({1, 1, 20, 8}, 1, 20, {.dropout_p = 0.1});
  EXPECT_THAT(warnings(),
              ElementsAre(AllOf(HasSubstr("flash attention"), HasSubstr("train.cudnn_dropout: true"))));
}

TEST_F(SlowPaths, AMaskNamesWhatWouldKeepFlashAttention) {
  expect_attention_as_on_cpu({1, 1, 21, 8}, 1, 21, {.attn_mask = arange(21) < 9});
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("lengths, segments or a window")));
}

TEST_F(SlowPaths, AKernelThatDoesNotCompileFallsBackWithCudnnsError) {
  fail_call("cudnn.compile");
  expect_attention_as_on_cpu({1, 1, 22, 8}, 1, 22, {});
  EXPECT_THAT(warnings(),
              ElementsAre(AllOf(HasSubstr("[1, 1, 22, 8]"), HasSubstr("CUDNN_STATUS_INTERNAL_ERROR"))));
}

TEST_F(SlowPaths, BackwardDrawsTheMasksOfThePathThatForwardTook) {
  cuda::set_allow_cudnn_dropout(true);
  fail_call("cudnn.graph");
  expect_attention_as_on_cpu({1, 1, 23, 8}, 1, 23, {.dropout_p = 0.3});
  EXPECT_EQ(cudnn_runs(), 0);
  fail_call("cudnn.graph", 1);
  EXPECT_ERROR(expect_attention_as_on_cpu({1, 1, 24, 8}, 1, 24, {.dropout_p = 0.3}), "train.cudnn_dropout");
}

TEST_F(SlowPaths, OlderCudnnsKeepFlashAttentionAndGiveTheRightGradients) {
  int64_t heads = 0;
  for (const size_t version : {90800, 91002, 91500}) {
    simulator::set_cudnn_version(version);
    expect_attention_as_on_cpu({1, ++heads, 64, 8}, 1, 64, {.is_causal = true});
    expect_attention_as_on_cpu({1, heads, 128, 8}, 1, 128, {});
  }
  EXPECT_EQ(cudnn_runs(), 12);
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(SlowPaths, TheTwoBrokenCudnnsAreNamed) {
  simulator::set_cudnn_version(91001);
  expect_attention_as_on_cpu({1, 1, 25, 8}, 1, 25, {});
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("9.10.1")));
}

TEST_F(SlowPaths, ChangingLengthsShareTheirPlans) {
  const auto run = [](int64_t length) {
    expect_attention_as_on_cpu({1, 1, length, 24}, 1, length, {.is_causal = true});
    expect_attention_as_on_cpu(
        {1, 1, 2 * length, 24}, 1, 2 * length,
        {.segment_offsets = tensor<int64_t>({0, 30, length + 20}), .max_segment_length = length});
  };
  run(33);
  const int64_t plans = calls("cudnn.graph");
  for (const int64_t length : {34, 47, 63}) run(length);
  EXPECT_EQ(calls("cudnn.graph"), plans);
}

TEST_F(SlowPaths, ManyHeadsGoToCudnnInParts) {
  expect_attention_as_on_cpu({2, 12, 131, 8}, 6, 131, {});
  EXPECT_EQ(cudnn_runs(), 1 + 2 * 2);
  expect_attention_as_on_cpu({1, 10, 140, 8}, 10, 140, {.is_causal = true, .key_lengths = tensor({135})});
  EXPECT_EQ(cudnn_runs(), 5 + 1 + 2);
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(SlowPaths, PartsDrawMasksOfTheirOwn) {
  cuda::set_allow_cudnn_dropout(true);
  const Tensor kept = checked_dropout_mask({2, 32, 5, 8}, {.dropout_p = 0.5});
  EXPECT_EQ(cudnn_runs(), 4);
  EXPECT_FALSE(kept[0].equal(kept[1]));
}

TEST_F(SlowPaths, AContextTooLongForOneHeadNamesTheSwitch) {
  expect_attention_as_on_cpu({1, 257, 2, 8}, 1, 2, {});
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("train.deterministic: false")));
}

TEST_F(SlowPaths, WideHeadsNeedHopper) {
  expect_attention_as_on_cpu({1, 1, 8, 256}, 1, 8, {});
  EXPECT_THAT(warnings(), IsEmpty());
  expect_attention_as_on_cpu({1, 1, 8, 256}, 1, 8, {}, kBFloat16, kA100);
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("up to 128, and these have 256")));
}

TEST_F(SlowPaths, BlackwellRunsItsOwnBackward) {
  simulator::set_cudnn_version(91900);
  expect_attention_as_on_cpu({1, 1, 64, 8}, 1, 64, {.is_causal = true}, kBFloat16, kB200);
  EXPECT_EQ(cudnn_runs(), 2);
  EXPECT_EQ(calls("cudnn.slow_engine"), 0);
}

TEST_F(SlowPaths, BeforeAmpereBfloat16IsWidened) {
  const Tensor x = randn({2, 3, 6, 6}).to(kT4, kBFloat16);
  EXPECT_CLOSE(conv2d(matmul(x, x), x), conv2d(exact(matmul(x, x)), exact(x)), tolerance_of(kBFloat16));
  EXPECT_EQ(calls("cudnn.slow_engine"), 0);
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("cuda:1 has no tensor cores for bf16")));
  expect_attention_as_on_cpu({1, 1, 8, 8}, 1, 8, {}, kBFloat16, kT4);
  EXPECT_THAT(warnings().back(), HasSubstr("needs an Ampere GPU"));
}

TEST_F(SlowPaths, LosingTensorCoresOrAnEngineWarns) {
  const Tensor matrix = random_on_gpu({128, 128}, kBFloat16);
  const Tensor images = random_on_gpu({16, 16, 2, 2}, kBFloat16);
  matmul(matrix.to(kFloat16), matrix.to(kFloat16));
  conv2d(images.to(kFloat16), images.to(kFloat16));
  cuda::set_allow_tf32(true);
  matmul(matrix.to(kFloat32), matrix.to(kFloat32));
  cuda::set_allow_tf32(false);
  EXPECT_THAT(warnings(), IsEmpty());
  fail_call("cublasLt.tensor_cores");
  matmul(matrix, matrix);
  fail_call("cudnn.tensor_cores");
  conv2d(images, images);
  fail_call("cudnn.graph");
  conv2d(images[0], images);
  EXPECT_THAT(warnings(),
              ElementsAre(HasSubstr("product of [128, 128] and [128, 128] runs without tensor cores"),
                          HasSubstr("with [16, 16, 2, 2] runs without tensor cores"),
                          HasSubstr("cuDNN has no engine")));
}

TEST(ConvParts, AddUpToTheWholeGradient) {
  const Tensor x = randn({7, 2, 4, 4}, kFloat64).contiguous(MemoryFormat::ChannelsLast);
  const Tensor weight =
      randn({2, 2, 3, 3}, kFloat64).contiguous(MemoryFormat::ChannelsLast).set_requires_grad();
  conv2d(x, weight, {}, {.padding = 1}).backward(x);
  const Tensor gradient = empty_like(weight);
  const int64_t step = cuda::samples_per_part(x.sizes(), x.sizes(), /*most_elements=*/100);
  EXPECT_EQ(step, 3);
  cuda::convolve_in_parts(cuda::dnn::ConvPass::WeightGradient, x, gradient, x, step,
                          [](const Tensor& images, const Tensor& sum, const Tensor& grad_y) {
                            kernels::conv_weight_gradient(sum, grad_y, images, {{1, 1}, {1, 1}, {1, 1}, 1});
                          });
  EXPECT_CLOSE(gradient, weight.grad(), 1e-12);
}

}  // namespace
}  // namespace ramet::testing
