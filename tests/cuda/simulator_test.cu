// The simulator must run right code as the CUDA manual says, and must not let wrong code pass.

#include <gmock/gmock.h>

#include <numeric>
#include <ramet/core/cuda/row_block.cuh>

#include "cuda/simulator/control.h"

namespace ramet::cuda {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

constexpr unsigned kAllLanes = ~0U;

class Simulator : public ::testing::Test {
 protected:
  static constexpr int kCells = 128;
  static constexpr size_t kBytes = kCells * sizeof(int64_t);

  void SetUp() override {
    ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    ASSERT_EQ(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking), cudaSuccess);
    ASSERT_EQ(cudaMalloc(&cells, kBytes), cudaSuccess);
  }
  void TearDown() override {
    simulator::clear_faults();
    EXPECT_EQ(cudaFree(cells), cudaSuccess);
  }

  cudaError_t start(void (*kernel)(int64_t*), unsigned blocks, unsigned threads, size_t shared_bytes = 0) {
    const cudaLaunchConfig_t config = {dim3(blocks), dim3(threads), shared_bytes, stream, nullptr, 0};
    return cudaLaunchKernelEx(&config, kernel, cells);
  }

  std::vector<int64_t> read(cudaStream_t through, int count = kCells) {
    std::vector<int64_t> values(count);
    EXPECT_EQ(cudaMemcpyAsync(values.data(), cells, count * sizeof(int64_t), cudaMemcpyDeviceToHost, through),
              cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(through), cudaSuccess);
    return values;
  }

  std::string fault_of(void (*kernel)(int64_t*), size_t shared_bytes = 0) {
    simulator::clear_faults();
    EXPECT_EQ(start(kernel, 1, 64, shared_bytes), cudaSuccess);
    const cudaError_t status = cudaStreamSynchronize(stream);
    return status == cudaSuccess ? "" : cudaGetErrorString(status);
  }

  cudaStream_t stream = nullptr;
  cudaStream_t other = nullptr;
  int64_t* cells = nullptr;
};

__global__ void number(int64_t* cells) {
  for_each_item(128, [&](int64_t item) { cells[item] = item; });
}

/// Each lane reads what its neighbour wrote before they met.
template <bool kCombines>
__global__ void pass_along(int64_t* cells) {
  auto* written = reinterpret_cast<int64_t*>(shared_memory<unsigned char>() + BlockCombiner::kSharedBytes);
  written[threadIdx.x] = 7;
  kCombines ? BlockCombiner().sum(1.0F) : __shfl_xor_sync(kAllLanes, 1.0F, 1);
  cells[threadIdx.x] = written[threadIdx.x ^ 1];
}

TEST_F(Simulator, AShuffleDoesNotOrderMemoryButCombiningDoes) {
  constexpr size_t kShared = BlockCombiner::kSharedBytes + kWarpSize * sizeof(int64_t);
  ASSERT_EQ(start(pass_along<false>, 1, kWarpSize, kShared), cudaSuccess);
  EXPECT_THAT(read(stream, kWarpSize), Each(-1));
  ASSERT_EQ(start(pass_along<true>, 1, kWarpSize, kShared), cudaSuccess);
  EXPECT_THAT(read(stream, kWarpSize), Each(7));
}

TEST_F(Simulator, WorkStaysUndoneUntilSomethingWaitsForIt) {
  ASSERT_EQ(start(number, 3, 20), cudaSuccess);
  EXPECT_THAT(read(other), Each(-1));

  cudaEvent_t event = nullptr;
  ASSERT_EQ(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), cudaSuccess);
  ASSERT_EQ(cudaEventRecord(event, stream), cudaSuccess);
  ASSERT_EQ(cudaMemsetAsync(cells, 0, kBytes, stream), cudaSuccess);
  ASSERT_EQ(cudaStreamWaitEvent(other, event, 0), cudaSuccess);
  ASSERT_EQ(cudaEventRecord(event, stream), cudaSuccess);  // Too late to change that wait.
  std::vector<int64_t> numbers(kCells);
  std::iota(numbers.begin(), numbers.end(), 0);
  EXPECT_EQ(read(other), numbers);

  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_EQ(cudaEventQuery(event), cudaSuccess);
  EXPECT_THAT(read(other), Each(0));
  EXPECT_EQ(cudaEventDestroy(event), cudaSuccess);
}

__global__ void use_warp(int64_t* cells) {
  const int64_t lane = threadIdx.x;
  cells[lane] = __shfl_down_sync(kAllLanes, lane << 32, 3) >> 32;
  cells[32 + lane] = static_cast<int64_t>(__shfl_up_sync(kAllLanes, static_cast<float>(lane), 2, 8));
  cells[64 + lane] = __shfl_xor_sync(kAllLanes, lane, 5) + 100 * __shfl_sync(kAllLanes, lane, 1, 16);
  cells[96 + lane] = __ballot_sync(kAllLanes, static_cast<int>(lane % 4 == 1));
}

TEST_F(Simulator, LanesExchangeValues) {
  ASSERT_EQ(start(use_warp, 1, 32), cudaSuccess);
  const std::vector<int64_t> got = read(stream);
  for (int lane = 0; lane < 32; ++lane) {
    EXPECT_EQ(got[lane], lane < 29 ? lane + 3 : lane);
    EXPECT_EQ(got[32 + lane], lane % 8 < 2 ? lane : lane - 2);
    EXPECT_EQ(got[64 + lane], (lane ^ 5) + (lane < 16 ? 100 : 1700));
    EXPECT_EQ(got[96 + lane], 0x22222222);
  }
}

template <bool WithBarrier>
__global__ void sum_thread_numbers(int64_t* cells) {
  auto* sums = shared_memory<int64_t>();
  int64_t sum = threadIdx.x;
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(kAllLanes, sum, step);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  if (WithBarrier) __syncthreads();
  if (threadIdx.x < 32) return;  // A whole warp may leave before a shuffle.
  __syncwarp();
  if (threadIdx.x == 32) cells[blockIdx.x] = sums[0] + sums[1] + sums[2];
}

TEST_F(Simulator, AMissingBarrierGivesAWrongResultInEveryBlock) {
  ASSERT_EQ(start(sum_thread_numbers<true>, 4, 96, 24), cudaSuccess);
  EXPECT_THAT(read(stream, 4), Each(95 * 96 / 2));
  ASSERT_EQ(start(sum_thread_numbers<false>, 4, 96, 24), cudaSuccess);
  EXPECT_THAT(read(stream, 4), Each(::testing::Ne(95 * 96 / 2)));
}

__global__ void use_atomics(int64_t* cells) {
  const int64_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(cells, 2);
  atomicMax(cells + 1, thread);
  atomicMin(cells + 2, -thread);
  atomicCAS(cells + 3, -1, thread);
  atomicExch(cells + 4, thread);
}

TEST_F(Simulator, AtomicsShowTheOrderOfThreads) {
  ASSERT_EQ(start(use_atomics, 2, 50), cudaSuccess);
  const char* order = std::getenv("RAMET_SIMULATOR_ORDER");
  const int64_t first = order != nullptr && std::string_view(order) == "reverse" ? 99 : 0;
  EXPECT_THAT(read(stream, 5), ::testing::ElementsAre(199, 99, -99, first, 99 - first));
}

TEST_F(Simulator, BrokenRulesAreFaults) {
  const auto warp_skips = [](int64_t*) {
    if (threadIdx.x < 32) __syncthreads();
  };
  const auto lane_skips = [](int64_t*) {
    if (threadIdx.x % 32 != 0) __syncwarp();
  };
  const auto two_barriers = [](int64_t*) {
    if (threadIdx.x < 5) __syncthreads();
    if (threadIdx.x >= 5) __syncthreads();
  };
  EXPECT_THAT(fault_of(warp_skips), HasSubstr("waits for its block at"));
  EXPECT_THAT(fault_of(lane_skips), HasSubstr("has returned"));
  EXPECT_THAT(fault_of(two_barriers), HasSubstr("simulator_test.cu"));
  EXPECT_THAT(fault_of([](int64_t*) { __syncwarp(0xFFFF); }), HasSubstr("full mask"));
  const auto fill_shared = [](int64_t*) { shared_memory<int>()[threadIdx.x] = 0; };
  EXPECT_EQ(fault_of(fill_shared, 256), "");
  EXPECT_THAT(fault_of(fill_shared, 252), HasSubstr("past its 252 bytes"));
  EXPECT_EQ(cudaStreamSynchronize(other), cudaErrorLaunchFailure);
}

TEST_F(Simulator, RefusesWhatTheDriverRefuses) {
  EXPECT_EQ(start(number, 0, 32), cudaErrorInvalidConfiguration);
  EXPECT_EQ(start(number, 1, 1025), cudaErrorInvalidConfiguration);
  EXPECT_EQ(start(number, 1, 32, 50000), cudaErrorInvalidValue);
  ASSERT_EQ(cudaFuncSetAttribute(number, cudaFuncAttributeMaxDynamicSharedMemorySize, 50000), cudaSuccess);
  EXPECT_EQ(start(number, 1, 32, 50000), cudaSuccess);

  std::array<int64_t, kCells> host{};
  EXPECT_EQ(cudaMemcpyAsync(cells + 1, host.data(), kBytes, cudaMemcpyHostToDevice, stream),
            cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpyAsync(cells, host.data(), kBytes, cudaMemcpyDeviceToHost, stream),
            cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemsetAsync(cells, 0, kBytes, nullptr), cudaErrorInvalidResourceHandle);

  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  EXPECT_EQ(start(number, 1, 32), cudaErrorInvalidResourceHandle);
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  EXPECT_EQ(start(number, 1, 32), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

using SimulatorDeathTest = Simulator;

TEST_F(SimulatorDeathTest, StrayAccessesEndTheProcess) {
  EXPECT_DEATH(fault_of([](int64_t* all) { all[kCells] = 0; }), "not allocated");
  EXPECT_DEATH(fault_of([](int64_t* all) { *reinterpret_cast<float4*>(all + 1) = {}; }), "misaligned");
  if (simulator::protects_memory()) {
    EXPECT_DEATH(*static_cast<volatile int64_t*>(cells) = 0, "the host touched device memory");
  }
}

}  // namespace
}  // namespace ramet::cuda
