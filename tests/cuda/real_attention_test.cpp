// Gives the back end's attention graphs to the real cuDNN, which compiles their kernels without a GPU.

#include <dlfcn.h>
#include <ramet/core/cuda/dnn/attention_graph.h>
#include <ramet/core/cuda/dnn/nvrtc.h>

#include <bit>

#include "cuda/gpu_models.h"
#include "support/assertions.h"

namespace ramet::cuda::dnn {
namespace {

struct Attention {
  Extents query;
  int64_t key_heads;
  AttentionSettings settings;
  bool deterministic = true;

  /// Sequences with lengths lie in buffers of their own, and others as the attention op lays them out.
  AttentionGradientProblem on(const GpuModel& gpu) const {
    const auto shape = [&](int64_t heads, int64_t widening) {
      const Extents sizes{query[0], heads, query[2], query[3]};
      const int64_t width = heads * query[3] * widening;
      return settings.has_lengths ? Shape::row_major(sizes)
                                  : Shape{sizes, {query[2] * width, query[3], width, 1}};
    };
    const Shape out = shape(query[1], 1);
    const Shape key = shape(key_heads, 3);
    const Shape grad_key = shape(key_heads, 1);
    return {{settings, shape(query[1], 3), key, key, out},
            deterministic,
            gpu.architecture,
            out,
            out,
            grad_key,
            grad_key};
  }
};

constexpr uint32_t kScale = std::bit_cast<uint32_t>(0.125F);
constexpr AttentionSettings kPlain{kBFloat16, false, kScale};
constexpr AttentionSettings kCausal{kBFloat16, true, kScale};

bool has_engines(const Attention& attention, const GpuModel& gpu) {
  const AttentionGradientProblem problem = attention.on(gpu);
  return !acceptable_engines(request_for(problem.forward), gpu.properties()).empty() &&
         !acceptable_engines(request_for(problem), gpu.properties()).empty();
}

/// The attention engines want a driver's library before they answer. The toolkit's stub goes by the same
/// name.
const bool kHasDriver = dlopen("libcuda.so.1", RTLD_NOW) != nullptr;

class RealFlashAttention : public ::testing::Test {
  void SetUp() override {
    ASSERT_TRUE(kHasDriver || dlopen(RAMET_DRIVER_STUB, RTLD_NOW) != nullptr) << dlerror();
    ASSERT_EQ(load_nvrtc().problem, "");
  }
};

void expect_kernels(const Attention& attention, const GpuModel& gpu) {
  const AttentionGradientProblem problem = attention.on(gpu);
  for (const Request& request : {request_for(problem.forward), request_for(problem)}) {
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, acceptable_engines(request, gpu.properties()).at(0))
        .set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, gpu.properties());
    // The last step is to load the compiled code, which the stub cannot do.
    EXPECT_ERROR(plan.finalize(), "CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER", "LoadData")
        << gpu.name << ", length " << attention.query[2] << ", lengths " << attention.settings.has_lengths;
  }
}

TEST_F(RealFlashAttention, RecognisesOurGraphsOnEachGpu) {
  for (const GpuModel& gpu : {kA100, kRtx4090, kH100, kB200}) {
    for (unsigned bits = 0; bits < 64; ++bits) {
      const auto has = [&](int bit) { return (bits >> bit & 1U) != 0; };
      const Attention attention{{2, 8, has(0) ? 937 : 197, has(5) ? 128 : 64},
                                has(5) ? 2 : 8,
                                {.dtype = has(5) ? kFloat16 : kBFloat16,
                                 .causal = has(0),
                                 .scale_bits = kScale,
                                 .window = has(1) ? 64 : 0,
                                 .has_lengths = has(2),
                                 .dropout_p = has(3) ? 0.1 : 0},
                                has(4)};
      EXPECT_TRUE(has_engines(attention, gpu)) << gpu.name << ", case " << bits;
    }
  }
}

TEST_F(RealFlashAttention, TakesWideHeadsOnHopper) {
  for (const int64_t size : {160, 256})
    EXPECT_TRUE(has_engines({{2, 4, 1024, size}, 1, kCausal}, kH100)) << size;
  EXPECT_TRUE(cudnnGetVersion() < 92300 || has_engines({{2, 4, 1024, 256}, 1, kCausal}, kB200));
}

TEST_F(RealFlashAttention, RefusesFloat32OddHeadSizesAndTuring) {
  EXPECT_FALSE(has_engines({{2, 4, 64, 64}, 4, {kFloat32, true, kScale}}, kH100));
  EXPECT_FALSE(has_engines({{2, 4, 64, 60}, 4, kCausal}, kH100));
  EXPECT_FALSE(has_engines({{2, 4, 64, 64}, 4, {kFloat16, true, kScale}}, kT4));
}

TEST_F(RealFlashAttention, TakesBlackwellsOwnEngineForADeterministicBackward) {
  if (cudnnGetVersion() < 91800) GTEST_SKIP() << "it came with cuDNN 9.18";
  Request request = request_for(Attention{{4, 12, 1024, 64}, 12, kCausal}.on(kB200));
  EXPECT_EQ(engine_number(acceptable_engines(request, kB200.properties())), 5);
  if (cudnnGetVersion() >= 92000) return;  // The heuristic of 9.29 puts that engine first by itself.
  request.first_choice.reset();
  EXPECT_NE(engine_number(acceptable_engines(request, kB200.properties())), 5);
}

// Which is why the back end passes a large batch in parts.
TEST_F(RealFlashAttention, StoresTheScoresGradientOnlyWhenDeterministic) {
  constexpr int64_t kScoreBytes = int64_t{2} * 12 * 4096 * 4096 * 2;
  const auto bytes = [](bool deterministic) {
    const Request request = request_for(Attention{{2, 12, 4096, 64}, 12, kCausal, deterministic}.on(kH100));
    return acceptable_engines(request, kH100.properties())
        .at(0)
        .get<int64_t>(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE)
        .at(0);
  };
  EXPECT_LT(bytes(true), kScoreBytes * 1.1);
  EXPECT_LT(bytes(false), kScoreBytes / 10);
}

TEST_F(RealFlashAttention, CompilesItsKernels) {
  if (kHasDriver) GTEST_SKIP() << "the tests on the GPU run these kernels";
  expect_kernels({{16, 12, 1024, 64}, 12, kCausal}, kH100);
  expect_kernels({{16, 12, 1024, 64}, 12, kCausal}, kB200);
  for (const GpuModel& gpu : {kA100, kRtx4090, kH100}) {
    expect_kernels(
        {{8, 12, 197, 64}, 12, {.dtype = kBFloat16, .causal = false, .scale_bits = kScale, .dropout_p = 0.1}},
        gpu);
    expect_kernels({{8, 12, 1024, 64}, 4, {kBFloat16, true, kScale, 256, /*has_lengths=*/true, 0.1}}, gpu);
  }
}

// This takes a minute, so it runs only with --gtest_also_run_disabled_tests.
TEST_F(RealFlashAttention, DISABLED_CompilesEachCombination) {
  if (kHasDriver) GTEST_SKIP() << "the tests on the GPU run these kernels";
  for (const GpuModel& gpu : {kA100, kRtx4090, kH100}) {
    for (const int64_t length : {197, 937}) {
      for (const bool has_lengths : {false, true}) {
        for (const double dropout_p : {0.0, 0.1})
          expect_kernels(
              {{8, 12, length, 64}, 12, {kBFloat16, length == 937, kScale, 0, has_lengths, dropout_p}}, gpu);
      }
    }
  }
  expect_kernels({{2, 4, 1024, 256}, 1, kCausal}, kH100);
  expect_kernels({{8, 12, 197, 64}, 12, kPlain, /*deterministic=*/false}, kH100);
}

}  // namespace
}  // namespace ramet::cuda::dnn
