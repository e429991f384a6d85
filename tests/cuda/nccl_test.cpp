// Collectives over all the GPUs there are, real or simulated.

#include <ramet/core/cuda.h>
#include <ramet/core/kernels/graph.h>

#include <set>

#include "cuda/replica_threads.h"
#include "distributed/transfer_checks.h"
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

TEST(Nccl, TransfersBetweenChosenReplicas) { run_replicas(all_gpus(), check_all_transfers); }

TEST(Nccl, ReplicasThatItCannotConnectTransferThroughTheHost) {
  run_replicas({"cuda:0", "cpu", "cuda:0"}, check_all_transfers);
}

/// Each replica passes its doubled values to the next, and takes those of the one before.
void check_transfers_within_a_graph(Communicator& group) {
  distributed::Member& member = *distributed::Member::of(group);
  const int size = group.size();
  const auto before = [&](int steps) { return (group.rank() + steps * (size - 1)) % size; };
  const Tensor values = full({6}, group.rank() + 1.0).to(group.device());
  const Tensor count = ones({1}).to(group.device());
  std::unique_ptr<kernels::Graph> graph;
  const auto step = [&] {
    const Tensor received = empty_like(values);
    member.start_transfers(
        {.sends = {{(group.rank() + 1) % size, values * 2}}, .receives = {{before(1), received}}});
    group.all_reduce(count);
    member.finish_transfers();
    values.copy_(received);
  };
  ASSERT_EQ(member.capture_together([&] { graph = kernels::capture_graph(group.device(), step); }),
            std::nullopt);
  for (int replays = 1; replays <= 2; ++replays) {
    graph->replay();
    EXPECT_CLOSE(values, full({6}, (before(replays) + 1) << replays), 0);
  }
  EXPECT_CLOSE(count, full({1}, size * size), 0);
}

TEST(Nccl, EachReplayOfAGraphTransfersAgain) {
  if (cuda::device_count() > 1) run_replicas(all_gpus(), check_transfers_within_a_graph);
  run_replicas({"cuda:0", "cuda:0"}, check_transfers_within_a_graph);
}

TEST(Nccl, RefusesWorkAfterAnAbort) {
  run_group(all_gpus(), [](Transport& transport, Device device, int /*rank*/) {
    transport.abort();
    EXPECT_ERROR(transport.all_reduce(zeros({1}).to(device)), device.str(), "aborted");
    EXPECT_ERROR(transport.transfer({}), "aborted");
    EXPECT_ERROR(transport.wait(), "aborted");
  });
}

}  // namespace
}  // namespace ramet::testing
