// The allocator and the thread pool.

#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/memory.h>
#include <ramet/core/random.h>
#include <ramet/core/runtime/varying_sizes.h>
#include <ramet/core/threads.h>
#include <sys/wait.h>
#include <unistd.h>

#include <mutex>
#include <set>

#include "support/assertions.h"

namespace ramet {
namespace {

Tensor convolution_gradient(const Tensor& images, const Tensor& filters) {
  const Tensor weight = filters.detach().set_requires_grad();
  const Tensor features =
      max_pool2d(relu(batch_norm(conv2d(images, weight), {}, {}, {}, {}, {.training = true})), 2);
  sum(square(matmul(features.flatten(1), features.flatten(1).t()))).backward();
  return weight.grad();
}

TEST(Threads, UnevenItemsAreSharedByTheirCost) {
  const Device device("cpu:9");
  set_num_threads(device, 3);
  using Ranges = std::set<std::pair<int64_t, int64_t>>;
  const auto shares_of = [&](const std::vector<int64_t>& costs) {
    std::vector<int64_t> before = {0};
    for (const int64_t cost : costs) before.push_back(before.back() + cost * cpu::kMinTaskCost);
    std::mutex mutex;
    Ranges ranges;
    cpu::parallel_for_uneven(device, before, [&](int64_t begin, int64_t end) {
      const std::scoped_lock lock(mutex);
      ranges.emplace(begin, end);
    });
    return ranges;
  };
  EXPECT_EQ(shares_of({6, 1, 2, 3, 2, 2, 2}), (Ranges{{0, 1}, {1, 4}, {4, 7}}));
  EXPECT_EQ(shares_of({1, 50, 1}), (Ranges{{0, 1}, {1, 2}, {2, 3}}));
  EXPECT_EQ(shares_of({9}), (Ranges{{0, 1}}));
  EXPECT_EQ(shares_of({}), Ranges{});
}

TEST(Allocator, ASteadyLoopAsksTheSystemForNothing) {
  const Device device("cpu:4");
  const Tensor images = randn({8, 16, 12, 12}, device);
  const Tensor filters = randn({24, 16, 3, 3}, device);
  convolution_gradient(images, filters);
  const MemoryStats warm = memory_stats(device);
  for (int step = 0; step < 3; ++step) convolution_gradient(images, filters);
  EXPECT_EQ(memory_stats(device).system_allocations, warm.system_allocations);
  EXPECT_EQ(memory_stats(device).allocated_bytes, warm.allocated_bytes);
  empty_cache(device);
  EXPECT_EQ(memory_stats(device).reserved_bytes, warm.allocated_bytes);
}

TEST(Allocator, RoundsOfVaryingSizesTakeLittleMoreThanTheLargest) {
  const Device device("cpu:6");
  Generator generator(1);
  int64_t largest = 0;
  const VaryingSizesGuard guard(largest);
  const auto round = [&](int64_t rows) {
    VaryingSizesGuard::start_round(device, rows);
    std::vector<Tensor> kept;
    for (int layer = 0; layer < 10; ++layer) {
      for (const int64_t columns : {16, 192, 576, 1536}) kept.push_back(empty({rows, columns}, device));
    }
    kept.push_back(empty({1 + static_cast<int64_t>(generator.below(rows)), 8000}, device));
  };
  for (int step = 0; step < 300; ++step) round(100 + static_cast<int64_t>(generator.below(900)));
  EXPECT_LT(memory_stats(device).reserved_bytes, 1000 * (23'200 + 8000) * 4 * 5 / 4);
  const int64_t allocations = memory_stats(device).system_allocations;
  for (int step = 0; step < 100; ++step) round(100 + static_cast<int64_t>(generator.below(700)));
  // Of these 4,100 tensors, only a few that are far smaller than any before may need a block.
  EXPECT_LT(memory_stats(device).system_allocations, allocations + 10);
  empty_cache(device);
}

TEST(Allocator, AlignsAndCountsEachDeviceApart) {
  const Tensor block = empty(1024, Device("cpu:5"));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(block.data_ptr()) % 64, 0);
  EXPECT_EQ(memory_stats("cpu:5").allocated_bytes, 4096);
  EXPECT_EQ(memory_stats("cpu:200").allocated_bytes, 0);
  reset_peak_memory_stats(kMeta);
  empty(int64_t{1} << 40, kMeta);
  EXPECT_EQ(memory_stats(kMeta).peak_allocated_bytes, int64_t{4} << 40);
}

TEST(Allocator, RunningOutGivesTheSizes) {
  EXPECT_TRUE(testing::fails_with<OutOfMemoryError>([] { empty(int64_t{1} << 50); },
                                                    {"out of memory on cpu", "4294967296.0 MiB"}));
}

TEST(ThreadPool, RunsEveryTaskOnce) {
  cpu::ThreadPool pool(4);
  std::array<int, 4> runs{};
  const auto task = [&](int index) { ++runs[index]; };
  for (int round = 0; round < 4000; ++round) pool.run(1 + round % 4, cpu::TaskRef(task));
  EXPECT_EQ(runs, (std::array{4000, 3000, 2000, 1000}));
}

TEST(ThreadPool, ReallyRunsTasksSideBySideAlsoAfterSleeping) {
  cpu::ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<int> arrived = 0;
  const auto meet = [&](int) {
    for (++arrived; arrived < 3;) std::this_thread::yield();
  };
  pool.run(3, cpu::TaskRef(meet));
  EXPECT_EQ(arrived, 3);
}

TEST(ThreadPool, PassesOnTheFirstErrorAndStaysUsable) {
  cpu::ThreadPool pool(3);
  const auto failing = [](int index) {
    if (index > 0) throw Error(std::to_string(index).append(" failed"));
  };
  EXPECT_ERROR(pool.run(3, cpu::TaskRef(failing)), "1 failed");
  std::atomic<int> runs = 0;
  const auto inner = [&](int) { ++runs; };
  const auto outer = [&](int) { pool.run(3, cpu::TaskRef(inner)); };
  pool.run(3, cpu::TaskRef(outer));
  EXPECT_EQ(runs, 9);
}

TEST(Threads, AreSetForEachDevice) {
  set_num_threads("cpu:9", 3);
  EXPECT_EQ(get_num_threads("cpu:9"), 3);
  EXPECT_EQ(cpu::pool_of("cpu:9").size(), 3);
  EXPECT_EQ(get_num_threads("cpu:10"), available_cores());
  EXPECT_ERROR(set_num_threads(0), "set_num_threads", "0");
}

TEST(Threads, AForkedChildStartsItsOwn) {
  const Device device("cpu:11");
  const auto sum_is_right = [&] { return ones({1 << 20}, device).sum().item<int64_t>() == 1 << 20; };
  set_num_threads(device, 3);
  ASSERT_TRUE(sum_is_right());
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    set_num_threads(1);
    ::_exit(sum_is_right() && cpu::pool_of(device).size() == 1 ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(sum_is_right());
}

TEST(Threads, CallersOnTheSameOrOtherDevicesDoNotDisturbEachOther) {
  manual_seed(1);
  const Tensor images = randn({8, 16, 12, 12});
  const Tensor filters = randn({24, 16, 3, 3});
  const Tensor expected = convolution_gradient(images, filters);
  std::vector<std::jthread> callers;
  for (const Device device : {"cpu", "cpu", "cpu:1"}) {
    callers.emplace_back([&, device] {
      for (int round = 0; round < 20; ++round) {
        EXPECT_TRUE(equal(convolution_gradient(images.to(device), filters.to(device)).to(kCPU), expected));
      }
    });
  }
}

}  // namespace
}  // namespace ramet
