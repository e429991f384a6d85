// What the back end asks of the driver, and what it does when the driver refuses.

#include <ramet/core/cuda.h>
#include <ramet/core/memory.h>

#include <thread>

#include "cuda/simulator/control.h"
#include "support/assertions.h"

namespace ramet {
namespace {

using simulator::calls;

const Device kGpu(kCUDA, 0);
const Device kOtherGpu(kCUDA, 1);
constexpr int64_t kMebibyte = 1 << 20;

/// Leaves a GPU only so much free memory while it lives.
class FreeMemory {
 public:
  FreeMemory(Device device, int64_t bytes) : device_(device) {
    cuda::synchronize(device);
    empty_cache(device);
    before_ = simulator::set_free_memory(device.index(), bytes);
  }
  ~FreeMemory() { simulator::set_free_memory(device_.index(), before_); }

 private:
  Device device_;
  int64_t before_;
};

Tensor mebibytes(int64_t count) { return empty({count * kMebibyte}, {kUInt8, kGpu}); }

TEST(SteadyState, AsksTheDriverForNothingAndNeverWaitsForAStream) {
  const Tensor images = rand({40'000});
  const Tensor labels = arange(8);
  const auto step = [&] {
    images.to(kGpu).to(kBFloat16).to(kOtherGpu);
    labels.to(kGpu);
  };
  const auto requests = [] {
    return std::array{calls("cudaMalloc"), calls("cudaHostAlloc"), calls("cudaEventCreateWithFlags"),
                      calls("cudaStreamCreateWithFlags"), simulator::host_waits()};
  };
  step();
  const auto before = requests();
  const int64_t launches = calls("cudaLaunchKernelEx");
  for (int i = 0; i < 40; ++i) step();
  EXPECT_EQ(requests(), before);
  EXPECT_EQ(calls("cudaLaunchKernelEx") - launches, 40);
}

TEST(SteadyState, WaitsOnlyOnceForAThreadThatHasGoneIdle) {
  const Tensor own = ones({4}).to(kGpu);
  Tensor shared;
  std::thread([&] { shared = ones({4}).to(kGpu); }).join();
  const int64_t waits = calls("cudaStreamWaitEvent");
  for (int i = 0; i < 10; ++i) own.copy_(shared);
  EXPECT_EQ(calls("cudaStreamWaitEvent") - waits, 1);
}

TEST(OutOfMemory, ReleasesTheCacheFirstAndThenGivesTheSizes) {
  const FreeMemory limit(kGpu, 10 * kMebibyte);
  mebibytes(8);
  const Tensor held = mebibytes(6);
  EXPECT_TRUE(testing::fails_with<OutOfMemoryError>(
      [] { mebibytes(5); }, {"cuda:0", "5.0 MiB more were needed", "6.0 MiB in use", "4 MiB are free"}));
  EXPECT_NO_THROW(mebibytes(4));
}

TEST(OutOfMemory, AFullGpuStillTakesAndGivesValues) {
  const Tensor values = rand({300'000});
  const Tensor place = empty({300'000}, kOtherGpu);
  const FreeMemory limit(kOtherGpu, 0);
  EXPECT_TRUE(equal(place.copy_(values).to(kCPU), values));
}

TEST(FailedCall, IsAnErrorThatNamesItAndLeavesTheGpuUsable) {
  const Tensor values = rand({40'000});
  const auto travel = [&] {
    empty_cache(kGpu);
    const Tensor there = values.to(kGpu).to(kFloat64).to(kOtherGpu);
    cuda::synchronize(kOtherGpu);
    return there.to(kCPU);
  };
  travel();
  for (const char* function :
       {"cudaSetDevice", "cudaMalloc", "cudaMemcpyAsync", "cudaEventRecord", "cudaStreamWaitEvent",
        "cudaLaunchKernelEx", "cudaMemcpyPeerAsync", "cudaStreamSynchronize"}) {
    simulator::fail_call(function);
    EXPECT_ERROR(travel(), function, "cudaErrorUnknown");
    EXPECT_CLOSE(travel(), values, 0) << "after " << function;
  }
}

}  // namespace
}  // namespace ramet
