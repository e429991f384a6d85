// Gives the back end's descriptors to the real cuDNN and cuBLASLt, which can judge them without a GPU.

#include <dlfcn.h>
#include <ramet/core/cuda/blas/product.h>
#include <ramet/core/cuda/dnn/attention_graph.h>
#include <ramet/core/cuda/dnn/conv_graph.h>

#include <bit>

#include "support/assertions.h"

namespace ramet::cuda::dnn {
namespace {

/// An H100 SXM, by its data sheet.
constexpr std::string_view kProperties = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000,
  "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
  "multiProcessorCount": 132, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
  "totalGlobalMem": 85017493504, "l2CacheSize": 52428800,
  "warpSize": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxCtasPerSM": 32,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024
})";

const Descriptor& h100() {
  static const Descriptor properties = Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                                           .set_all(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, kProperties)
                                           .finalize();
  return properties;
}

struct Layer {
  int64_t batch, channels, size, filters, kernel, stride, padding, dilation = 1, groups = 1;

  ConvProblem problem(ConvPass pass, DType dtype, bool deterministic = true) const {
    const int64_t out = (size + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1;
    return {pass,
            dtype,
            deterministic,
            {batch, channels, size, size},
            {filters, channels / groups, kernel, kernel},
            {batch, filters, out, out},
            {stride, stride},
            {padding, padding},
            {dilation, dilation}};
  }
};

constexpr std::array kPasses = {ConvPass::Output, ConvPass::InputGradient, ConvPass::WeightGradient};

void expect_plans(const std::vector<Layer>& layers, std::initializer_list<DType> dtypes) {
  for (size_t i = 0; i < layers.size(); ++i) {
    for (const DType dtype : dtypes) {
      for (const ConvPass pass : kPasses) {
        EXPECT_TRUE(Plan::find(request_for(layers[i].problem(pass, dtype)), h100()))
            << "layer " << i << " in " << dtype << ", pass " << static_cast<int>(pass);
      }
    }
  }
}

TEST(RealCudnn, PlansTheCnnWorkload) {
  expect_plans({{128, 1, 28, 32, 3, 1, 1}, {128, 32, 14, 64, 3, 1, 1}},
               {kFloat32, kBFloat16, kFloat16, kFloat64});
}

TEST(RealCudnn, PlansResNets) {
  std::vector<Layer> layers = {{256, 3, 224, 64, 7, 2, 3}, {32, 3, 32, 64, 3, 1, 1}};
  for (int64_t width = 64, size = 56; width <= 512; width *= 2, size /= 2) {
    layers.push_back({256, width, size, width, 3, 1, 1});
    layers.push_back({256, width, size, 4 * width, 1, 1, 0});
    layers.push_back({256, 4 * width, size, width, 1, 1, 0});
    layers.push_back({256, 4 * width, size, 8 * width, 1, 2, 0});
    layers.push_back({32, width, size * 4 / 7, 2 * width, 3, 2, 1});
  }
  expect_plans(layers, {kFloat32, kBFloat16});
}

TEST(RealCudnn, PlansGroupsDilationAndOddSizes) {
  expect_plans({{2, 6, 9, 4, 3, 2, 2, 2, 2},
                {2, 6, 9, 6, 3, 1, 1, 1, 6},
                {32, 96, 56, 96, 7, 1, 3, 1, 96},
                {3, 5, 11, 7, 4, 3, 0},
                {1, 1, 1, 1, 1, 1, 3}},
               {kFloat32, kBFloat16, kFloat16, kFloat64});
}

TEST(RealCudnn, HasEnginesThatMustBePassedOver) {
  const Layer layer{128, 32, 14, 64, 3, 1, 1};
  Request request = request_for(layer.problem(ConvPass::WeightGradient, kFloat32));
  const size_t strict = acceptable_engines(request, h100()).size();
  request.deterministic = false;
  const size_t in_any_order = acceptable_engines(request, h100()).size();
  request.dtype = kBFloat16;
  EXPECT_GT(in_any_order, strict);
  EXPECT_GT(acceptable_engines(request, h100()).size(), in_any_order);
}

TEST(RealCudnn, RefusesAWrongShape) {
  ConvProblem problem = Layer{2, 4, 8, 4, 3, 1, 1}.problem(ConvPass::Output, kFloat32);
  ++problem.y[2];
  EXPECT_ERROR(Plan::find(request_for(problem), h100()), "cudnnBackendFinalize", "BAD_PARAM");
}

TEST(RealCudnn, TakesTheArgumentsOfARunAndLacksOnlyAHandle) {
  const Plan plan =
      Plan::find(request_for(Layer{2, 8, 8, 8, 3, 1, 1}.problem(ConvPass::Output, kBFloat16)), h100())
          .value();
  alignas(256) std::array<std::byte, 1024> memory{};
  const std::array<void*, 3> arguments = {memory.data(), &memory[256], &memory[512]};
  EXPECT_ERROR(plan.run(nullptr, arguments, &memory[768]), "cudnnBackendExecute", "BAD_PARAM");
}

/// As the attention op lays them out.
AttentionGradientProblem attention_problem(DType dtype, const Extents& query, int64_t key_heads, bool causal,
                                           bool deterministic) {
  const auto by_position = [&](int64_t heads, int64_t widening) {
    const int64_t width = heads * query[3] * widening;
    return Shape{{query[0], heads, query[2], query[3]}, {query[2] * width, query[3], width, 1}};
  };
  const Shape out = by_position(query[1], 1);
  const Shape key = by_position(key_heads, 3);
  const Shape grad_key = by_position(key_heads, 1);
  return {{dtype, causal, std::bit_cast<uint32_t>(0.125F), by_position(query[1], 3), key, key, out},
          deterministic,
          out,
          out,
          grad_key,
          grad_key};
}

int64_t workspace_bytes(const Request& request) {
  return acceptable_engines(request, h100()).at(0).get<int64_t>(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE).at(0);
}

/// The attention engines want a driver's library before they answer. The toolkit's stub goes by the same
/// name.
const bool kHasDriver = dlopen("libcuda.so.1", RTLD_NOW) != nullptr;

class RealFlashAttention : public ::testing::Test {
  void SetUp() override {
    ASSERT_TRUE(kHasDriver || dlopen(RAMET_DRIVER_STUB, RTLD_NOW) != nullptr) << dlerror();
  }
};

TEST_F(RealFlashAttention, RecognisesOurGraphs) {
  for (const DType dtype : {kBFloat16, kFloat16}) {
    for (const bool flag : {false, true}) {
      for (const auto& problem : {attention_problem(dtype, {16, 12, 1024, 64}, 12, /*causal=*/true, flag),
                                  attention_problem(dtype, {12, 4, 64, 32}, 4, flag, /*deterministic=*/true),
                                  attention_problem(dtype, {2, 32, 2048, 128}, 8, /*causal=*/true, flag)}) {
        EXPECT_FALSE(acceptable_engines(request_for(problem.forward), h100()).empty());
        EXPECT_FALSE(acceptable_engines(request_for(problem), h100()).empty());
      }
    }
  }
}

TEST_F(RealFlashAttention, RefusesFloat32AndOddHeadSizes) {
  for (const auto& problem : {attention_problem(kFloat32, {2, 4, 64, 64}, 4, true, true),
                              attention_problem(kBFloat16, {2, 4, 64, 60}, 4, true, true)}) {
    EXPECT_TRUE(acceptable_engines(request_for(problem), h100()).empty());
  }
}

// Which is why the back end passes a large batch in parts.
TEST_F(RealFlashAttention, StoresTheScoresGradientOnlyWhenDeterministic) {
  constexpr int64_t kScoreBytes = int64_t{2} * 12 * 4096 * 4096 * 2;
  const auto bytes = [](bool deterministic) {
    return workspace_bytes(
        request_for(attention_problem(kBFloat16, {2, 12, 4096, 64}, 12, true, deterministic)));
  };
  EXPECT_LT(bytes(true), kScoreBytes * 1.1);
  EXPECT_LT(bytes(false), kScoreBytes / 10);
}

TEST_F(RealFlashAttention, CompilesItsKernelsForGpt2) {
  if (kHasDriver) GTEST_SKIP() << "the tests on the GPU run these kernels";
  const auto problem = attention_problem(kBFloat16, {16, 12, 1024, 64}, 12, true, true);
  for (const Request& request : {request_for(problem.forward), request_for(problem)}) {
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, acceptable_engines(request, h100()).at(0))
        .set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, h100());
    // The last step is to load the compiled code, which the stub cannot do.
    EXPECT_ERROR(plan.finalize(), "CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER", "LoadData");
  }
}

TEST(RealCublasLt, TakesEveryAttribute) {
  const blas::Matrices matrices{{.row_major = true, .line_stride = 8, .batch_stride = 64}, 16};
  for (const DType dtype : {kFloat32, kBFloat16, kFloat16, kFloat64}) {
    EXPECT_NO_THROW(blas::Product(
        {dtype, dtype, 3, 8, 8, 8, matrices, matrices, matrices, CUBLASLT_EPILOGUE_RELU_BIAS, 16}));
  }
}

}  // namespace
}  // namespace ramet::cuda::dnn
