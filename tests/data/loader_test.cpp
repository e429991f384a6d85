#include <gmock/gmock.h>
#include <ramet/data/loader.h>
#include <ramet/data/split.h>

#include <atomic>
#include <thread>

#include "counting_dataset.h"
#include "support/assertions.h"

namespace ramet::data {
namespace {

/// Calls a function for each request, and counts them.
class WatchedDataset final : public testing::CountingDataset {
 public:
  using Watcher = std::function<void(const BatchRequest&)>;
  explicit WatchedDataset(int64_t size, Watcher watcher = {})
      : CountingDataset(size), watcher_(std::move(watcher)) {}

  Batch get_batch(const BatchRequest& request) const override {
    if (watcher_) watcher_(request);
    ++requests_;
    requests_.notify_all();
    return CountingDataset::get_batch(request);
  }

  int requests() const { return requests_; }
  void wait_for_requests(int count) const {
    for (int seen = requests_; seen < count; seen = requests_) requests_.wait(seen);
  }

 private:
  Watcher watcher_;
  mutable std::atomic<int> requests_ = 0;
};

constexpr int64_t kBytesPerSample = 2 * sizeof(int64_t);

TEST(Loader, GivesTheSamplersBatchesFromAnyStepAndThenEnds) {
  const Sampler sampler(10, {.batch_size = 4, .shuffle = true, .seed = 5});
  for (const int64_t first_step : {0, 1, 3, 700, 701}) {
    for (const int64_t prefetch_bytes : {0, 500, 1 << 20}) {
      Loader loader(std::make_shared<WatchedDataset>(10), sampler,
                    {.first_step = first_step, .end_step = 700, .prefetch_bytes = prefetch_bytes});
      for (int64_t step = first_step; step < 700; ++step) {
        ASSERT_EQ(loader.next().value().inputs().to_vector<int64_t>(), sampler.indices(step));
      }
      EXPECT_FALSE(loader.next());
      EXPECT_FALSE(loader.next());
    }
  }
}

TEST(Loader, OnlyTrainingGetsTheStepsRandomKey) {
  std::vector<std::optional<uint64_t>> keys;
  const auto watched =
      std::make_shared<WatchedDataset>(2, [&, consumer = std::this_thread::get_id()](const auto& request) {
        EXPECT_NE(std::this_thread::get_id(), consumer);
        keys.push_back(request.random_key);
      });
  const Sampler sampler(1, {.seed = 5});
  for (const bool training : {true, false}) {
    Loader(subset(watched, {1}), sampler, {.first_step = 7, .end_step = 8, .training = training}).next();
  }
  EXPECT_THAT(keys, ::testing::ElementsAre(sampler.random_key(7), std::nullopt));
}

TEST(Loader, LoadsAheadWithinItsBudgetAndStopsWhenDestroyed) {
  const auto dataset = std::make_shared<WatchedDataset>(1000);
  {
    const Loader loader(dataset, Sampler(1000, {}), {.prefetch_bytes = 8 * kBytesPerSample});
    dataset->wait_for_requests(8);
  }
  EXPECT_EQ(dataset->requests(), 8);
}

TEST(Loader, RefillsBeforeItRunsDry) {
  const auto dataset = std::make_shared<WatchedDataset>(1000);
  Loader loader(dataset, Sampler(1000, {}), {.prefetch_bytes = 8 * kBytesPerSample});
  for (int taken = 1; taken <= 500; ++taken) {
    loader.next();
    dataset->wait_for_requests(taken + 5);
    ASSERT_LE(dataset->requests(), taken + 8);
  }
}

TEST(Loader, ErrorArrivesAtItsOwnStepWithItsType) {
  const auto dataset = std::make_shared<WatchedDataset>(9, [](const BatchRequest& request) {
    if (request.indices[0] == 3) throw InputError("sample 3 is corrupt");
  });
  Loader loader(dataset, Sampler(9, {}));
  for (int step = 0; step < 3; ++step) EXPECT_EQ(loader.next().value().inputs().item<int>(), step);
  EXPECT_INPUT_ERROR(loader.next(), "sample 3 is corrupt");
  EXPECT_INPUT_ERROR(loader.next(), "sample 3 is corrupt");
}

TEST(Loader, CatchesADatasetThatDoesNotFit) {
  struct Short final : testing::CountingDataset {
    using CountingDataset::CountingDataset;
    Batch get_batch(const BatchRequest& request) const override {
      return CountingDataset::get_batch({.indices = request.indices.first(1)});
    }
  };
  EXPECT_ERROR(Loader(std::make_shared<Short>(4), Sampler(4, {.batch_size = 2})).next(), "1 samples",
               "for 2");
  EXPECT_ERROR(Loader(std::make_shared<Short>(4), Sampler(5, {})), "has 4 samples", "made for 5");
}

}  // namespace
}  // namespace ramet::data
