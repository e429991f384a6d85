#include <distributed/devices.h>
#include <distributed/transfer_checks.h>
#include <ramet/core/communicator.h>
#include <ramet/core/distributed/layout.h>
#include <support/assertions.h>
#include <support/suspension.h>

#include <atomic>
#include <thread>

namespace ramet {
namespace {

using testing::cpus;

class Replicas : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Counts, Replicas, ::testing::Values(1, 2, 3));

TEST_P(Replicas, SumInPlace) {
  const int count = GetParam();
  run_replicas(cpus(count), [&](Communicator& group) {
    EXPECT_EQ(group.size(), count);
    EXPECT_EQ(group.device(), Device(kCPU, group.rank()));
    for (const DType dtype : {kFloat32, kFloat64, kInt64}) {
      for (const int64_t size : {0, 1, 2049, 50'000}) {
        const Tensor values = arange(size, {dtype, group.device()}) * (group.rank() + 1);
        group.all_reduce(values);
        EXPECT_CLOSE(values, arange(size) * (count * (count + 1) / 2), 0);
      }
    }
    const Tensor grid = ones({2, 3}, group.device());
    group.all_reduce(grid.select(1, 1));
    EXPECT_CLOSE(grid, tensor({1, count, 1}).expand({2, 3}), 0);
  });
}

TEST_P(Replicas, GatherBroadcastAndExchange) {
  const int count = GetParam();
  run_replicas(cpus(count), [&](Communicator& group) {
    const Tensor own = full({2}, group.rank(), {kBFloat16, group.device()});
    EXPECT_CLOSE(group.all_gather(own), arange(count).unsqueeze(1).expand({count, 2}), 0);
    group.broadcast(own, count - 1);
    EXPECT_CLOSE(own, full({2}, count - 1), 0);
    const std::vector<std::string> messages = group.exchange(std::string(group.rank(), 'x'));
    ASSERT_EQ(std::ssize(messages), count);
    for (int rank = 0; rank < count; ++rank) EXPECT_EQ(messages[rank], std::string(rank, 'x'));
  });
}

TEST_P(Replicas, AllToAll) { run_replicas(cpus(GetParam()), testing::check_all_to_all); }

TEST_P(Replicas, ReduceScatter) { run_replicas(cpus(GetParam()), testing::check_reduce_scatter); }

class Transfers : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Counts, Transfers, ::testing::Values(2, 3));

TEST_P(Transfers, MayBeUnevenOrEmpty) { run_replicas(cpus(GetParam()), testing::check_uneven_transfers); }

TEST_P(Transfers, AllowOtherCallsMeanwhile) {
  run_replicas(cpus(GetParam()), testing::check_calls_during_transfers);
}

TEST_P(Transfers, TakeViewsAndLetGoOfThem) {
  run_replicas(cpus(GetParam()), testing::check_transfers_of_views);
}

TEST_P(Transfers, EndWithTheErrorOfAReplicaThatFailsMeanwhile) {
  const auto body = [](Communicator& group) {
    const auto meanwhile = [&] {
      if (group.rank() == 1) throw InputError("a bad sample");
    };
    testing::check_parcels(group, [](int, int) { return 2; }, meanwhile);
  };
  EXPECT_INPUT_ERROR(run_replicas(cpus(GetParam()), body), "a bad sample");
}

TEST(Communicator, AReceiveThatFitsNoSendIsAnError) {
  for (const int sends : {0, 1}) {
    const auto body = [&](Communicator& group) {
      distributed::Transfers transfers;
      if (group.rank() == 0) transfers.receives.push_back({1, zeros({3}, group.device())});
      if (group.rank() == 1) transfers.sends.assign(sends, {0, zeros({2}, group.device())});
      distributed::Member::of(group)->start_transfers(std::move(transfers));
      distributed::Member::of(group)->finish_transfers();
    };
    EXPECT_ERROR(run_replicas(cpus(2), body), "out of step", "[3] from replica 1");
  }
}

TEST(Communicator, StartedSumsMayFallOnEitherSideOfAnotherCall) {
  run_replicas(cpus(2), [](Communicator& group) {
    const Tensor started = full({3}, 1.0, group.device());
    const Tensor between = full({3}, 10.0, group.device());
    group.all_reduce(between);
    if (group.rank() == 0) group.start_all_reduce(started);
    group.all_reduce(between);
    if (group.rank() == 1) group.start_all_reduce(started);
    group.wait();
    EXPECT_CLOSE(started, full({3}, 2), 0);
    EXPECT_CLOSE(between, full({3}, 40), 0);
  });
}

TEST(Communicator, ReplicasThatAreOutOfStepGetAnError) {
  const auto unequal_sizes = [](Communicator& group) {
    group.all_reduce(ones({group.rank() + 2}, group.device()));
  };
  EXPECT_ERROR(run_replicas(cpus(2), unequal_sizes), "out of step", "[2]", "[3]");
  const auto unequal_starts = [](Communicator& group) {
    group.start_all_reduce(ones({group.rank() + 2}, group.device()));
  };
  EXPECT_ERROR(run_replicas(cpus(2), unequal_starts), "out of step");
  const auto unequal_entries = [](Communicator& group) {
    group.reduce_scatter(ones({2, group.rank()}, group.device()));
  };
  EXPECT_ERROR(run_replicas(cpus(2), unequal_entries), "out of step", "[2, 0]", "[2, 1]");
  const auto other_calls = [](Communicator& group) {
    const Tensor entries = ones({2}, group.device());
    group.rank() == 0 ? group.all_to_all(entries) : group.reduce_scatter(entries);
  };
  EXPECT_ERROR(run_replicas(cpus(2), other_calls), "out of step", "all_to_all", "reduce_scatter");
  const auto one_leaves = [](Communicator& group) {
    if (group.rank() == 0) group.barrier("the tenth step");
  };
  EXPECT_ERROR(run_replicas(cpus(2), one_leaves), "the tenth step", "the end of its work");
}

TEST(Communicator, RefusesTensorsThatItCannotSum) {
  Communicator alone(kCPU);
  EXPECT_ERROR(alone.all_reduce(ones({1}, Device("cpu:1"))), "is on cpu,", "cpu:1");
  EXPECT_ERROR(alone.all_reduce(ones({1}, kBFloat16)), "float32", "bfloat16");
  EXPECT_ERROR(alone.start_all_reduce(ones({2, 2}).t()), "contiguous");
  EXPECT_ERROR(alone.broadcast(ones({1}), 1), "no replica 1");
  EXPECT_ERROR(alone.reduce_scatter(ones({1}, kBFloat16)), "reduce_scatter", "bfloat16");
  EXPECT_ERROR(alone.reduce_scatter(ones({2, 3})), "must have size 1", "[2, 3]");
  EXPECT_ERROR(alone.all_to_all(ones({})), "all_to_all", "must have size 1");
  EXPECT_ERROR(alone.all_to_all(ones({1}, Device("cpu:1"))), "is on cpu,", "cpu:1");
}

TEST(RunReplicas, OneThatThrowsStopsAllWithItsError) {
  std::atomic<int> steps_finished = 0;
  const auto body = [&](Communicator& group) {
    for (int step = 1;; ++step, ++steps_finished) {
      if (step == 3 && group.rank() == 2) throw InputError("a bad sample at step 3");
      group.all_reduce(ones({4}, group.device()));
    }
  };
  EXPECT_INPUT_ERROR(run_replicas(cpus(4), body), "a bad sample at step 3");
  EXPECT_LE(steps_finished, 4 * 2);
}

TEST(RunReplicas, OneThatStallsIsNamed) {
  std::atomic<bool> gave_up = false;
  const auto body = [&](Communicator& group) {
    if (group.rank() == 1) return gave_up.wait(false);
    // Lets the other replica go, once this one's error is on record.
    static thread_local const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> at_thread_end(
        &gave_up, [](std::atomic<bool>* flag) {
          *flag = true;
          flag->notify_all();
        });
    group.barrier();
  };
  EXPECT_ERROR(run_replicas(cpus(2), body, {.timeout_seconds = 0.05}), "replica 1 on cpu:1", "0.05 s");
}

TEST(RunReplicas, TimeForWhichTheProcessIsStoppedIsNoStall) {
  const auto body = [](Communicator& group) {
    if (group.rank() == 1) testing::suspend_this_process(3);
    group.barrier();
  };
  EXPECT_NO_THROW(run_replicas(cpus(2), body, {.timeout_seconds = 2.5}));
}

TEST(RunReplicas, ManyMoreThanCoresStayInStep) {
  constexpr int kReplicas = 64;
  run_replicas(cpus(kReplicas), [](Communicator& group) {
    for (int step = 1; step <= 20; ++step) {
      const Tensor sum = full({}, step, {kInt64, group.device()});
      group.all_reduce(sum);
      EXPECT_EQ(sum.item<int64_t>(), step * kReplicas);
    }
  });
}

TEST(RunReplicasDeathTest, OneThatNeverReturnsEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto body = [](Communicator& group) {
    if (group.rank() == 0) throw Error("the first error");
    std::this_thread::sleep_for(std::chrono::hours(1));
  };
  EXPECT_EXIT(run_replicas(cpus(2), body, {.timeout_seconds = 0.05}), ::testing::ExitedWithCode(1),
              "the first error");
}

TEST(Layout, ProcessesShareOutTheGpusThatTheyAllName) {
  using distributed::share_of;
  using List = std::vector<Device>;
  const List four = {"cuda:0", "cuda:1", "cuda:4", "cuda:5"};
  EXPECT_EQ(share_of(four, 0, 1), four);
  EXPECT_EQ(share_of(four, 1, 2), (List{"cuda:4", "cuda:5"}));
  EXPECT_EQ(share_of(four, 2, 4), List{"cuda:4"});
  EXPECT_EQ(share_of(four, 0, 3), (List{"cuda:0", "cuda:1"}));
  EXPECT_EQ(share_of(four, 2, 3), List{"cuda:5"});
  EXPECT_EQ(share_of(four, 5, 8), List{"cuda:1"});
  EXPECT_EQ(share_of({"cuda:0", "cpu", "cuda:1"}, 1, 2), (List{"cpu", "cuda:1"}));
  EXPECT_EQ(share_of(cpus(2), 1, 2), cpus(2));
}

}  // namespace
}  // namespace ramet
