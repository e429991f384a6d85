// Gives the back end's descriptors to the real cuDNN and cuBLASLt, which can judge them without a GPU.

#include <ramet/core/cuda/conv/conv_parts.h>
#include <ramet/core/cuda/matmul/product.h>

#include "cuda/gpu_models.h"
#include "support/assertions.h"

namespace ramet::cuda::dnn {
namespace {

const Descriptor& h100() {
  static const Descriptor properties = kH100.properties();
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
        // The back end warns of such a layer without tensor cores.
        const bool wide =
            dtype == kBFloat16 && std::min(layers[i].channels, layers[i].filters) / layers[i].groups >= 16;
        const std::optional<Plan> plan = Plan::find(request_for(layers[i].problem(pass, dtype)), h100());
        EXPECT_TRUE(plan && (!wide || plan->uses_tensor_cores()))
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
  request.tensor_cores = true;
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

TEST(RealCudnn, PlansForOtherGpusAndUsesTheirTensorCores) {
  const Layer layer{64, 128, 28, 128, 3, 1, 1};
  for (const ConvPass pass : kPasses) {
    ConvProblem problem = layer.problem(pass, kFloat32);
    EXPECT_FALSE(Plan::find(request_for(problem), kT4.properties()).value().uses_tensor_cores());
    problem.tf32 = true;
    for (const GpuModel& gpu : {kA100, kRtx4090, kH100, kB200}) {
      for (const ConvProblem& each : {problem, layer.problem(pass, kBFloat16)}) {
        EXPECT_TRUE(Plan::find(request_for(each), gpu.properties()).value().uses_tensor_cores())
            << gpu.name << " in " << each.dtype << ", pass " << static_cast<int>(pass);
      }
    }
  }
}

// Which is why the back end widens them there.
TEST(RealCudnn, HasNoTensorCoresForBfloat16BeforeAmpere) {
  const auto plan = Plan::find(
      request_for(Layer{64, 128, 28, 128, 3, 1, 1}.problem(ConvPass::Output, kBFloat16)), kT4.properties());
  EXPECT_TRUE(!plan || !plan->uses_tensor_cores());
}

TEST(RealCudnn, KeepsTensorCoresForTheWeightGradientOfAHugeBatchInParts) {
  Layer layer{768, 64, 224, 64, 3, 1, 1};
  const ConvProblem whole = layer.problem(ConvPass::WeightGradient, kBFloat16);
  layer.batch = samples_per_part(Dims(std::span(whole.x)), Dims(std::span(whole.y)));
  EXPECT_EQ(layer.batch, 384);
  EXPECT_TRUE(Plan::find(request_for(layer.problem(ConvPass::WeightGradient, kBFloat16)), h100())
                  .value()
                  .uses_tensor_cores());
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
