// Transfers, and the order of work across threads and GPUs.

#include <ramet/core/cuda.h>
#include <ramet/core/memory.h>

#include <barrier>
#include <thread>

#include "support/assertions.h"

namespace ramet {
namespace {

const Device kGpu(kCUDA, 0);

Tensor numbers(int64_t count, int64_t first = 0) { return (arange(count) + first).to(kFloat32); }

/// Runs `work` on a new thread, whose queue differs from the caller's.
template <class Work>
void on_other_thread(const Work& work) {
  empty({1}, kGpu);
  std::thread(work).join();
}

TEST(Transfer, RoundTripsEverySizeOfStaging) {
  for (const int64_t count : {0, 1, 16'384, 16'385, 131'073, 600'000}) {
    const Tensor values = numbers(count);
    EXPECT_TRUE(equal(values.to(kGpu).to(kCPU), values)) << count;
  }
}

TEST(Transfer, CutsALargeUploadIntoPieces) {
  const Tensor values = arange((int64_t{33} << 20) / 8);
  EXPECT_TRUE(equal(values.to(kGpu).to(kCPU), values));
}

TEST(Transfer, TheHostMayReuseItsBufferAndRunFarAhead) {
  for (const int64_t count : {15'000, 50'000}) {
    const Tensor buffer = empty({count});
    std::vector<Tensor> uploads;
    uploads.reserve(100);
    for (int i = 0; i < 100; ++i) uploads.push_back(buffer.fill_(i).to(kGpu));
    for (int i = 0; i < 100; ++i) EXPECT_TRUE(equal(uploads[i].to(kCPU), full({count}, 1.0 * i))) << i;
  }
}

TEST(Transfer, AnUploadDoesNotOvertakeAReaderOfItsDestination) {
  const Tensor place = numbers(50'000).to(kGpu);
  const Tensor read = place.to(kFloat64);
  place.copy_(numbers(50'000, 7));
  EXPECT_CLOSE(place, numbers(50'000, 7), 0);
  EXPECT_CLOSE(read, numbers(50'000), 0);
}

TEST(Transfer, RearrangesAndConvertsBetweenAnyTwoDevices) {
  const std::array devices = {Device(kCPU), kGpu, Device(kCUDA, cuda::device_count() - 1)};
  const auto copied = [](Device from, Device to) {
    const Tensor source = numbers(24).view({4, 6}).to(from);
    const Tensor out = zeros({3, 6, 8}, kFloat64).to(to);
    out[0].slice(1, 0, 4).copy_(source.t());
    out[1].slice(1, 0, 6).copy_(source[2]);
    out[2].view({8, 6}).slice(0, 2, 6).copy_(source);
    return out;
  };
  for (const Device from : devices) {
    for (const Device to : devices)
      EXPECT_CLOSE(copied(from, to), copied(kCPU, kCPU), 0) << from << " to " << to;
  }
}

TEST(Transfer, APeerCopyComesAfterItsSourcesWriterAndBeforeTheNext) {
  if (cuda::device_count() < 2) GTEST_SKIP() << "needs two GPUs";
  const Tensor source = numbers(1000, 11).to(kGpu);
  EXPECT_CLOSE(source.to(Device(kCUDA, 1)), numbers(1000, 11), 0);
  const Tensor copy = source.to(Device(kCUDA, 1));
  source.copy_(numbers(1000, 12));
  EXPECT_CLOSE(source, numbers(1000, 12), 0);
  EXPECT_CLOSE(copy, numbers(1000, 11), 0);
}

TEST(Queue, AReaderWaitsForAnotherThreadsWriter) {
  Tensor shared;
  for (int round = 0; round < 3; ++round) {
    on_other_thread([&] { shared = numbers(100, 20 + round).to(kGpu).to(kFloat64); });
    EXPECT_CLOSE(shared, numbers(100, 20 + round), 0);
  }
}

TEST(Queue, AWriterWaitsForAnotherThreadsReader) {
  const Tensor shared = numbers(100, 30).to(kGpu);
  Tensor read;
  on_other_thread([&] { read = shared.to(kFloat64); });
  shared.copy_(numbers(100, 31));
  EXPECT_CLOSE(shared, numbers(100, 31), 0);
  EXPECT_CLOSE(read, numbers(100, 30), 0);
}

TEST(Queue, AFreedBlockIsNotReusedUnderAnotherThreadsReader) {
  Tensor read;
  const void* block = nullptr;
  on_other_thread([&] {
    const Tensor passing = numbers(777, 40).to(kGpu);
    block = passing.data_ptr();
    cuda::synchronize(kGpu);
    read = passing.to(kFloat64);
  });
  const Tensor next = numbers(777, 41).to(kGpu);
  ASSERT_EQ(next.data_ptr(), block);
  EXPECT_CLOSE(next, numbers(777, 41), 0);
  EXPECT_CLOSE(read, numbers(777, 40), 0);
}

TEST(Queue, ThreadsPassTensorsRoundARing) {
  constexpr int kThreads = 4;
  constexpr int kRounds = 2 * kThreads + 1;
  std::array<Tensor, kThreads> held;
  std::barrier meeting(kThreads);
  const auto pass_on = [&](int self) {
    const Device device(kCUDA, self / 2 % cuda::device_count());
    held[self] = numbers(64, 100 * self).to(device);
    for (int round = 0; round < kRounds; ++round) {
      meeting.arrive_and_wait();
      Tensor taken = held[(self + 1) % kThreads].to(device, round % 2 == 0 ? kFloat64 : kFloat32);
      meeting.arrive_and_wait();
      held[self] = std::move(taken);
    }
  };
  {
    std::array<std::jthread, kThreads> threads;
    for (int self = 0; self < kThreads; ++self) threads[self] = std::jthread(pass_on, self);
  }
  for (int self = 0; self < kThreads; ++self)
    EXPECT_CLOSE(held[self], numbers(64, 100 * ((self + 1) % kThreads)), 0);
}

TEST(Queue, AThreadThatEndsLeavesItsQueueToTheNext) {
  for (int i = 0; i < 80; ++i)
    on_other_thread([&] { EXPECT_CLOSE(numbers(2, i).to(kGpu), numbers(2, i), 0); });
}

TEST(Memory, MoreThanAnyGpuHasIsAnErrorThatLeavesItUsable) {
  EXPECT_TRUE(testing::fails_with<OutOfMemoryError>([] { empty({int64_t{1} << 40}, kGpu); },
                                                    {"cuda:0", "4194304.0 MiB more", "MiB are free"}));
  EXPECT_CLOSE(numbers(3).to(kGpu).to(kFloat64), numbers(3), 0);
}

TEST(Memory, EmptyingTheCacheWaitsForWorkOnFreedBlocks) {
  const Tensor read = numbers(5000, 50).to(kGpu).to(kFloat64);
  empty_cache(kGpu);
  EXPECT_EQ(memory_stats(kGpu).reserved_bytes, memory_stats(kGpu).allocated_bytes);
  EXPECT_CLOSE(read, numbers(5000, 50), 0);
}

TEST(Devices, AskingForOneTooManySaysWhichThereAre) {
  EXPECT_INPUT_ERROR(empty({1}, Device(kCUDA, cuda::device_count())), "is not available", "only cuda:0");
  EXPECT_EQ(cuda::unavailable_reason(), "");
  EXPECT_NE(describe(kGpu).find("compute capability"), std::string::npos);
}

}  // namespace
}  // namespace ramet
