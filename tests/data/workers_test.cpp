#include <gtest/gtest.h>
#include <ramet/data/workers.h>

#include <atomic>
#include <stdexcept>

namespace ramet::data {
namespace {

/// Lets threads pass once `count` of them have arrived. Patience only keeps a failure from hanging.
class Meeting {
 public:
  explicit Meeting(int count) : missing_(count) {}

  bool attend() {
    constexpr auto kPatience = std::chrono::seconds(30);
    std::unique_lock lock(mutex_);
    if (--missing_ == 0) complete_.notify_all();
    return complete_.wait_for(lock, kPatience, [&] { return missing_ <= 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable complete_;
  int missing_;
};

TEST(Workers, ACallerThatFindsThemBusyStillGetsTheirHelp) {
  constexpr int kThreads = 4;
  Workers workers(kThreads);
  Meeting first_has_begun(2);
  Meeting all_threads(kThreads);
  std::atomic<int> met = 0;
  // The first caller's one item lasts until all other threads are at work on the second caller's.
  std::thread first([&] {
    workers.for_each(1, [&](int64_t) {
      first_has_begun.attend();
      met += all_threads.attend() ? 1 : 0;
    });
  });
  first_has_begun.attend();
  workers.for_each(kThreads - 1, [&](int64_t) { met += all_threads.attend() ? 1 : 0; });
  first.join();
  EXPECT_EQ(met, kThreads);
}

TEST(Workers, ManyCallersGetEachItemOnceFromNoMoreThreadsThanOne) {
  for (const int threads : {1, 3}) {
    Workers workers(threads);
    std::atomic<int> at_work = 0;
    std::atomic<bool> too_many = false;
    const auto call = [&] {
      for (int count = 0; count < 12; ++count) {
        std::vector<int> visits(count);
        workers.for_each(count, [&](int64_t i) {
          if (++at_work > threads) too_many = true;
          std::this_thread::yield();
          ++visits[i];
          --at_work;
        });
        EXPECT_EQ(visits, std::vector<int>(count, 1));
      }
    };
    std::vector<std::jthread> callers(8);
    for (std::jthread& caller : callers) caller = std::jthread(call);
    callers.clear();
    EXPECT_FALSE(too_many);
  }
}

TEST(Workers, TheLowestFailureIsThrownAndTheyGoOn) {
  Workers workers(3);
  for (int round = 0; round < 50; ++round) {
    try {
      workers.for_each(40, [](int64_t i) {
        if (i == 5) std::this_thread::yield();
        if (i >= 5) throw std::runtime_error(std::to_string(i));
      });
      FAIL();
    } catch (const std::runtime_error& error) {
      ASSERT_STREQ(error.what(), "5");
    }
  }
}

}  // namespace
}  // namespace ramet::data
