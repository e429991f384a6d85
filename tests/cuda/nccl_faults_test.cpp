// What only the stand-in for NCCL can show: overlap, misuse, and replicas that fail or stall.

#include <ramet/core/check.h>
#include <ramet/core/communicator.h>
#include <ramet/core/cuda.h>
#include <ramet/core/distributed/member.h>

#include <thread>

#include "cuda/replica_threads.h"
#include "cuda/simulator/control.h"
#include "support/assertions.h"
#include "support/suspension.h"

namespace ramet::testing {
namespace {

using distributed::Transport;
using simulator::calls;

const Device kFirst("cuda:0");
const Device kSecond("cuda:1");

Tensor ones_on(Device device, int64_t count = 4) { return ones({count}).to(device); }

TEST(NcclFaults, ACollectiveHoldsUpNeitherTheHostNorTheQueue) {
  const auto transport = kernels::join_group(kFirst, membership_of(kernels::new_group_id(kFirst), 0, 1));
  const Tensor all = zeros({4}).to(kFirst);
  const int64_t waits = simulator::host_waits();
  transport->all_gather(all, ones_on(kFirst));
  EXPECT_EQ(simulator::host_waits(), waits);
  // The simulator runs only what is waited for, so the queue has got past a collective that is still pending.
  EXPECT_CLOSE(all, zeros({4}));
  transport->wait();
  EXPECT_EQ(simulator::host_waits(), waits + 1);
  EXPECT_CLOSE(all, ones({4}));
}

TEST(NcclFaults, TwoRanksCannotShareAGpu) {
  EXPECT_ERROR(run_group({kFirst, kFirst}, [](Transport&, Device, int) {}), "ncclCommInitRankConfig",
               "invalid usage", "one GPU");
}

TEST(NcclFaults, RanksMustMakeTheSameCalls) {
  const auto other_sizes = [](Transport& transport, Device device, int rank) {
    transport.all_reduce(ones_on(device, rank + 1));
  };
  const auto other_roots = [](Transport& transport, Device device, int rank) {
    transport.broadcast(ones_on(device), rank);
  };
  EXPECT_ERROR(run_group({kFirst, kSecond}, other_sizes), "ncclAllReduce", "different collective calls");
  EXPECT_ERROR(run_group({kFirst, kSecond}, other_roots), "ncclBroadcast", "different collective calls");
}

/// Rank 0 sends `tensor` to rank 1, which receives into its own.
distributed::Transfers first_to_second(int rank, const Tensor& tensor, int times = 1) {
  const std::vector<distributed::Parcel> parcels(times, {1 - rank, tensor});
  return rank == 0 ? distributed::Transfers{.sends = parcels} : distributed::Transfers{.receives = parcels};
}

TEST(NcclFaults, ATransferHoldsUpNeitherTheHostNorTheQueue) {
  run_group({kFirst, kSecond}, [](Transport& transport, Device device, int rank) {
    const Tensor values = ones_on(device) * (rank + 1);
    transport.transfer(first_to_second(rank, values));
    EXPECT_CLOSE(values, full({4}, rank + 1));  // The simulator runs only what is waited for.
    transport.wait();
    EXPECT_CLOSE(values, ones({4}));
  });
}

TEST(NcclFaults, GroupsStayShortAndARankWithNoParcelsMakesNone) {
  const int64_t groups = calls("ncclGroupEnd");
  const int64_t sends = calls("ncclSend");
  run_group({kFirst, kSecond}, [](Transport& transport, Device device, int rank) {
    transport.transfer({});
    transport.transfer(first_to_second(rank, ones_on(device), 300));
    transport.wait();
    cuda::synchronize(device);
  });
  EXPECT_EQ(calls("ncclSend"), sends + 300);
  EXPECT_EQ(calls("ncclGroupEnd"), groups + int64_t{2} * 3);
}

TEST(NcclFaults, ASendAndItsReceiveMustAgree) {
  const auto other_sizes = [](Transport& transport, Device device, int rank) {
    transport.transfer(first_to_second(rank, ones_on(device, rank + 1)));
  };
  EXPECT_ERROR(run_group({kFirst, kSecond}, other_sizes), "ncclSend and ncclRecv", "differ in count");
}

TEST(NcclFaults, AReceiveWithoutASendTimesOut) {
  const auto body = [](Communicator& group) {
    distributed::Member& member = *distributed::Member::of(group);
    member.start_transfers(first_to_second(group.rank(), ones_on(group.device()), group.rank()));
    member.finish_transfers();
  };
  EXPECT_ERROR(run_replicas({kFirst, kSecond}, body, {.timeout_seconds = 1}), "ncclSend and ncclRecv",
               "timed out");
}

TEST(NcclFaults, AFailedCallOfATransferEndsTheGroup) {
  const auto body = [](Communicator& group) { group.all_to_all(ones_on(group.device(), 2)); };
  for (const char* function : {"ncclGroupStart", "ncclSend", "ncclRecv", "ncclGroupEnd"}) {
    simulator::fail_call(function);
    const bool is_the_end = std::string_view(function) == "ncclGroupEnd";
    EXPECT_ERROR(run_replicas({kFirst, kSecond}, body), is_the_end ? "a group of" : function,
                 "failed: unhandled");
  }
}

TEST(NcclFaults, JoiningEndsWhenARankNeverComes) {
  const int64_t aborts = calls("ncclCommAbort");
  EXPECT_ERROR(kernels::join_group(kFirst, membership_of(kernels::new_group_id(kFirst), 0, 2, 0.01)),
               "ncclCommInitRankConfig", "rank 0 of 2", "timed out after 0.01 s");
  distributed::Membership abandoned = membership_of(kernels::new_group_id(kFirst), 0, 2);
  abandoned.is_abandoned = [] { return true; };
  EXPECT_ERROR(kernels::join_group(kFirst, abandoned), "another replica has failed");
  EXPECT_EQ(calls("ncclCommAbort"), aborts + 2);
  EXPECT_ERROR(kernels::join_group(kFirst, membership_of("short", 0, 1)), "128 bytes");
}

TEST(NcclFaults, TimeForWhichTheProcessIsStoppedIsNoStall) {
  const std::string id = kernels::new_group_id(kFirst);
  auto first =
      std::async(std::launch::async, [&] { kernels::join_group(kFirst, membership_of(id, 0, 2, 2.5)); });
  suspend_this_process(3);
  kernels::join_group(kSecond, membership_of(id, 1, 2));
  EXPECT_NO_THROW(first.get());
}

TEST(NcclFaults, AThreadLaunchesNothingWithoutItsNeighbourAndAnAbortFreesIt) {
  const int64_t before = calls("ncclAllReduce");
  run_group({kFirst, kSecond}, [](Transport& transport, Device device, int rank) {
    const Tensor sum = ones_on(device);
    const std::jthread supervisor([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      transport.abort();
    });
    if (rank == 0) {
      EXPECT_ERROR(transport.all_reduce(sum), "aborted");
    }
  });
  EXPECT_EQ(calls("ncclAllReduce"), before);
}

// The tests of saving and of giving up prove something only while the stand-in behaves so.
TEST(NcclFaults, AnAbortSpoilsTheOthersSumsAndWaitsForThem) {
  const int64_t aborts = calls("ncclCommAbort");
  std::atomic<bool> first_is_leaving = false;
  run_group({kFirst, kSecond}, [&](Transport& transport, Device device, int rank) {
    const Tensor sum = ones_on(device);
    transport.all_reduce(sum);
    if (rank == 0) {
      while (calls("ncclCommAbort") == aborts) std::this_thread::yield();
      transport.wait();
      EXPECT_CLOSE(sum, ones({4}));
      first_is_leaving = true;
    }
    transport.abort();
    EXPECT_TRUE(first_is_leaving);
  });
}

TEST(NcclFaults, AnUrgentSumOvertakesThoseThatWereStarted) {
  using distributed::Member;
  ASSERT_TRUE(kernels::configure_nccl(kFirst).groups_may_overlap);
  distributed::Rendezvous rendezvous({"first", "second"}, nullptr, 120);
  const std::string second_id = kernels::new_group_id(kFirst);
  run_group({kFirst, kSecond}, [&](Transport& transport, Device device, int rank) {
    std::unique_ptr<Transport> second;
    const auto join = [&]() -> Transport& {
      return *(second = kernels::join_group(device, membership_of(second_id, rank, 2)));
    };
    Communicator group(
        std::make_unique<Member>(Member::Place{.local_rank = rank, .rank = rank, .size = 2, .device = device},
                                 rendezvous, transport, join));
    const Tensor bucket = ones_on(device);
    const Tensor moments = ones_on(device);
    group.start_all_reduce(bucket);
    group.all_reduce(moments);
    EXPECT_CLOSE(moments, full({4}, 2));
    EXPECT_CLOSE(bucket, ones({4}));  // The simulator runs only what is waited for.
    group.wait();
    EXPECT_CLOSE(bucket, full({4}, 2));
    group.synchronize();
  });
}

TEST(NcclFaults, AFailedReplicaEndsTheGroupThoughEachAbortWaitsForTheOthers) {
  const auto body = [](Communicator& group) {
    group.all_reduce(ones_on(group.device()));
    RAMET_CHECK(group.rank() == 0, "a bad sample");
    group.all_reduce(ones_on(group.device()));
  };
  const int64_t aborts = calls("ncclCommAbort");
  EXPECT_ERROR(run_replicas({kFirst, kSecond}, body), "a bad sample");
  EXPECT_EQ(calls("ncclCommAbort"), aborts + 4);
}

TEST(NcclFaults, AFailedStartIsReportedBeforeItsAbortWaits) {
  // The other rank has joined by the time that this fails, and waits for the first collective.
  simulator::fail_call("ncclCommGetAsyncError");
  EXPECT_ERROR(run_replicas({kFirst, kSecond}, [](Communicator& group) { group.barrier(); }),
               "ncclCommInitRankConfig", "remote process exited");
}

TEST(NcclFaults, TheHealthCheckFindsALostConnection) {
  const auto transport = kernels::join_group(kFirst, membership_of(kernels::new_group_id(kFirst), 0, 1));
  transport->check_health();
  simulator::fail_call("ncclCommGetAsyncError");
  EXPECT_ERROR(transport->check_health(), "NCCL collective failed", "remote process exited");
}

TEST(NcclFaults, TheHealthCheckFindsAStreamThatStandsStill) {
  const auto transport =
      kernels::join_group(kFirst, membership_of(kernels::new_group_id(kFirst), 0, 1, 1e-9));
  // The simulator tells a new thread that pending work is not ready.
  const auto check = [&] { std::async(std::launch::async, [&] { transport->check_health(); }).get(); };
  check();
  check();
  transport->all_reduce(ones_on(kFirst));
  check();
  EXPECT_ERROR(check(), "NCCL collective on cuda:0", "timed out");
}

TEST(NcclFaults, AFailedCallIsAnErrorThatNamesIt) {
  const auto sum = [](Transport& transport, Device device, int /*rank*/) {
    transport.all_reduce(ones_on(device));
  };
  for (const char* function : {"ncclGetUniqueId", "ncclCommInitRankConfig", "ncclAllReduce"}) {
    simulator::fail_call(function);
    EXPECT_ERROR(run_group({kFirst}, sum), function, "failed");
  }
}

}  // namespace
}  // namespace ramet::testing
