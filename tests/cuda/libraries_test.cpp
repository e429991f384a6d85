// How the back end uses cuBLASLt and cuDNN, which only their stand-ins can show.

#include <ramet/core/cuda.h>
#include <ramet/core/kernels/graph.h>
#include <ramet/core/memory.h>
#include <ramet/core/random.h>

#include "cuda/references.h"
#include "cuda/simulator/control.h"

namespace ramet::testing {
namespace {

using simulator::calls;
using simulator::fail_call;

// Refusals stay in the plan caches, so no two tests share a shape.
class Libraries : public ::testing::Test {
  void SetUp() override { manual_seed(1); }
  void TearDown() override { cuda::set_deterministic(true); }
};

/// How often `action` calls `function`.
int64_t calls_in(std::string_view function, const std::function<void()>& action) {
  const int64_t before = calls(function);
  action();
  return calls(function) - before;
}

TEST_F(Libraries, ALinearLayerWithReluIsOneCall) {
  const Tensor x = random_on_gpu({4, 4}, kFloat32);
  const auto layer = [&] { kernels::matmul(empty_like(x), x, x, x[0], Activation::Relu); };
  EXPECT_EQ(calls_in("cublasLtMatmul", layer), 1);
  EXPECT_EQ(calls_in("cudaLaunchKernelEx", layer), 0);
}

TEST_F(Libraries, PlanEachProblemOnce) {
  const Tensor x = random_on_gpu({1, 2, 5, 5}, kFloat32);
  const auto product = [&] { matmul(x, x); };
  EXPECT_EQ(calls_in("cublasLtMatmulAlgoGetHeuristic", product), 1);
  EXPECT_EQ(calls_in("cublasLtMatmulAlgoGetHeuristic", product), 0);
  const auto convolution = [&] { conv2d(x, x); };
  EXPECT_EQ(calls_in("cudnn.graph", convolution), 1);
  EXPECT_EQ(calls_in("cudnn.graph", convolution), 0);
}

TEST_F(Libraries, AProductWithNoFusedAlgorithmIsDoneInSteps) {
  const Tensor x = random_on_gpu({6, 6}, kFloat32);
  const Tensor out = empty_like(x);
  fail_call("cublasLt.suggestion");
  kernels::matmul(out, x, x, x[0], Activation::Relu);
  EXPECT_CLOSE(out, relu(matmul(exact(x), exact(x)) + exact(x[0])));
}

TEST_F(Libraries, ASingleOutputWithABiasIsDoneInSteps) {
  const Tensor x = random_on_gpu({9, 5}, kFloat32);
  const Tensor weight = random_on_gpu({1, 5}, kFloat32);
  const Tensor bias = random_on_gpu({1}, kFloat32);
  EXPECT_CLOSE(linear(x, weight, bias), linear(exact(x), exact(weight), exact(bias)), 1e-5);
}

TEST_F(Libraries, Tf32ServesOnlyOnRequest) {
  const Tensor x = random_on_gpu({2, 8, 9, 9}, kFloat32);
  const auto is_within = [&](double tolerance) {
    const bool product = close(matmul(x, x), matmul(exact(x), exact(x)), tolerance);
    const bool convolution = close(conv2d(x, x), conv2d(exact(x), exact(x)), tolerance);
    return std::pair(product, convolution);
  };
  EXPECT_EQ(is_within(2e-5), std::pair(true, true));
  cuda::set_allow_tf32(true);
  EXPECT_EQ(is_within(2e-5), std::pair(false, false));
  EXPECT_EQ(is_within(1e-2), std::pair(true, true));
  cuda::set_allow_tf32(false);
}

TEST_F(Libraries, AGraphKeepsItsPlansWhileOthersAreForgotten) {
  const Tensor x = random_on_gpu({1, 1, 3, 2}, kFloat32);
  const Tensor out = zeros({1, 1, 1, 1}, x.options());
  const auto work = [&] { out.copy_(conv2d(x, x)); };
  const auto graph = kernels::capture_graph(kGpu, work);
  for (int64_t stride = 2; stride < 4200; ++stride)
    kernels::conv(out, x, x, {}, {{stride, 1}, {0, 0}, {1, 1}, 1});
  out.zero_();
  graph->replay();
  EXPECT_CLOSE(out.view({}), exact(x).square().sum(), 1e-5);
}

TEST_F(Libraries, AProductWithNoAlgorithmIsWidenedIfItCanBe) {
  const Tensor x = random_on_gpu({7, 7}, kBFloat16);
  fail_call("cublasLt.suggestion");
  EXPECT_CLOSE(matmul(x, x), matmul(exact(x), exact(x)), tolerance_of(kBFloat16));
  const Tensor wide = x.to(kFloat64);
  fail_call("cublasLt.suggestion");
  EXPECT_ERROR(matmul(wide, wide), "cuBLASLt has no algorithm", "float64", "[7, 7]");
}

TEST_F(Libraries, AConvolutionWithNoEngineStaysOnTheGpu) {
  const int64_t executions = calls_in("cudnnBackendExecute", [] {
    for (const DType dtype : kRealTypes) {
      for (const ConvCase& conv : kConvCases) check_conv(conv, dtype, [] { fail_call("cudnn.graph"); });
    }
  });
  EXPECT_EQ(executions, 0);
}

TEST_F(Libraries, NondeterministicEnginesServeOnlyOnRequest) {
  const Tensor x = random_on_gpu({2, 3, 4, 4}, kFloat32);
  const auto repeats = [&] { return conv2d(x, x).cpu().equal(conv2d(x, x).cpu()); };
  EXPECT_TRUE(repeats());
  cuda::set_deterministic(false);
  EXPECT_FALSE(repeats());
}

TEST_F(Libraries, AFailedCallIsAnErrorThatNamesIt) {
  int64_t size = 10;
  for (const char* function :
       {"cublasLtMatrixLayoutCreate", "cublasLtMatrixLayoutSetAttribute", "cublasLtMatmulDescCreate",
        "cublasLtMatmulDescSetAttribute", "cublasLtMatmulPreferenceCreate",
        "cublasLtMatmulPreferenceSetAttribute", "cublasLtMatmulAlgoGetHeuristic", "cublasLtMatmul",
        "cudnnBackendCreateDescriptor", "cudnnBackendSetAttribute", "cudnnBackendGetAttribute",
        "cudnnBackendFinalize", "cudnnBackendExecute"}) {
    ++size;
    const Tensor x = random_on_gpu({2, 1, size, size}, kFloat32, 0.2);
    const auto both = [](const Tensor& images) { return conv2d(matmul(images, images), images); };
    fail_call(function);
    EXPECT_ERROR(both(x), function);
    EXPECT_CLOSE(both(x), both(exact(x)), tolerance_of(kFloat32)) << "after " << function << " failed";
  }
}

TEST_F(Libraries, AttentionGoesToCudnnWhereItApplies) {
  const auto executions = [](const kernels::AttentionInputs& inputs) {
    return calls_in("cudnnBackendExecute", [&] { check_attention(inputs); });
  };
  auto inputs = random_attention(kBFloat16, {1, 2, 64, 8}, {1, 1, 64, 8}, 8, /*causal=*/true);
  EXPECT_EQ(executions(inputs), 2);
  inputs.deterministic = false;
  EXPECT_EQ(executions(inputs), 2);
  inputs.dropout_p = 0.1;
  EXPECT_EQ(executions(inputs), 0);
  inputs.dropout_p = 0;
  inputs.causal_offset = 1;
  EXPECT_EQ(executions(inputs), 0);

  // The tiles take over the backward pass alone.
  fail_call("cudnn.graph", 1);
  EXPECT_EQ(executions(random_attention(kFloat16, {1, 1, 64, 8}, {1, 1, 64, 8}, 8, /*causal=*/true)), 1);
}

TEST_F(Libraries, AttentionTakesMemoryInProportionToTheContext) {
  const auto peak_bytes = [](int64_t context) {
    const auto inputs =
        random_attention(kFloat32, {1, 1, context, 2}, {1, 1, context, 2}, 2, /*causal=*/false);
    const int64_t before = memory_stats(kGpu).allocated_bytes;
    reset_peak_memory_stats(kGpu);
    const Tensor out = empty_like(inputs.query);
    const Tensor log_sum_exp = empty({1, 1, context}, out.options());
    kernels::attention(out, log_sum_exp, inputs);
    kernels::attention_backward(empty_like(out), empty_like(out), empty_like(out), out, out, log_sum_exp,
                                inputs);
    return memory_stats(kGpu).peak_allocated_bytes - before;
  };
  EXPECT_LE(peak_bytes(512), 4 * peak_bytes(128));
}

}  // namespace
}  // namespace ramet::testing
