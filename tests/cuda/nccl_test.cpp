// Collectives over all the GPUs there are, real or simulated.

#include <ramet/core/cuda.h>

#include <set>

#include "cuda/replica_threads.h"
#include "support/assertions.h"

namespace ramet::testing {
namespace {

using distributed::Transport;

std::vector<Device> all_gpus() {
  std::vector<Device> devices(cuda::device_count());
  for (int index = 0; index < std::ssize(devices); ++index) devices[index] = Device(kCUDA, index);
  return devices;
}

/// 1 + 2 + ... for all ranks.
int64_t rank_total() { return cuda::device_count() * (cuda::device_count() + 1) / 2; }

TEST(Nccl, TellsGpusApart) {
  std::set<std::string> identities;
  for (const Device device : all_gpus()) identities.insert(kernels::gpu_identity(device));
  EXPECT_EQ(std::ssize(identities), cuda::device_count());
  EXPECT_FALSE(identities.contains(""));
}

TEST(Nccl, SumsWhatTheQueueHasYetToCompute) {
  run_group(all_gpus(), [](Transport& transport, Device device, int rank) {
    std::vector<Tensor> sums;
    for (const DType dtype : {kFloat32, kFloat64, kInt64}) {
      sums.push_back((arange(1000) * (rank + 1)).to(kInt32).to(device).to(dtype));
      transport.all_reduce(sums.back());
    }
    transport.wait();
    for (const Tensor& sum : sums) EXPECT_CLOSE(sum, arange(1000) * rank_total(), 0);
    transport.check_health();
  });
}

TEST(Nccl, GathersAndBroadcastsAnyDtype) {
  run_group(all_gpus(), [](Transport& transport, Device device, int rank) {
    const int size = cuda::device_count();
    const Tensor all = empty({size, 3}, {kBFloat16, device});
    const Tensor bytes = full({5}, rank + 1, kUInt8).to(device);
    transport.all_gather(all, full({3}, rank, kBFloat16).to(device));
    transport.broadcast(bytes, size - 1);
    // This would take the memory of the tensor that is being sent, had the transport let go of it.
    const Tensor next = full({3}, -1, kBFloat16).to(device);
    EXPECT_CLOSE(next, full({3}, -1), 0);
    transport.wait();
    EXPECT_CLOSE(all, arange(size).unsqueeze(1).expand({size, 3}), 0);
    EXPECT_CLOSE(bytes, full({5}, size), 0);
  });
}

TEST(Nccl, AnotherThreadMayReadASumAfterTheWait) {
  run_group(all_gpus(), [](Transport& transport, Device device, int rank) {
    const Tensor sum = full({4}, rank + 1.0).to(device);
    transport.all_reduce(sum);
    transport.wait();
    std::async(std::launch::async, [&] { EXPECT_CLOSE(sum, full({4}, rank_total()), 0); }).get();
  });
}

TEST(Nccl, RefusesWorkAfterAnAbort) {
  run_group(all_gpus(), [](Transport& transport, Device device, int /*rank*/) {
    transport.abort();
    EXPECT_ERROR(transport.all_reduce(zeros({1}).to(device)), device.str(), "aborted");
    EXPECT_ERROR(transport.wait(), "aborted");
  });
}

}  // namespace
}  // namespace ramet::testing
