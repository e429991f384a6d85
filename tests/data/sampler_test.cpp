#include <gmock/gmock.h>
#include <ramet/data/sampler.h>

#include <map>
#include <numeric>

#include "support/assertions.h"

namespace ramet::data {
namespace {

using ::testing::ElementsAre;

std::vector<int64_t> batch_sizes(int64_t samples, int64_t batch_size, bool join) {
  const Sampler sampler(samples, {.batch_size = batch_size, .join_lone_sample = join});
  std::vector<int64_t> sizes(sampler.steps_per_epoch());
  for (size_t step = 0; step < sizes.size(); ++step) sizes[step] = std::ssize(sampler.indices(step));
  return sizes;
}

TEST(Sampler, GoesThroughTheDataInOrderAndStartsAgain) {
  const Sampler sampler(5, {.batch_size = 3});
  EXPECT_THAT(sampler.indices(0), ElementsAre(0, 1, 2));
  EXPECT_THAT(sampler.indices(1), ElementsAre(3, 4));
  EXPECT_THAT(sampler.indices(2), ElementsAre(0, 1, 2));
  EXPECT_EQ(sampler.epoch(1), 0);
  EXPECT_EQ(sampler.epoch(2), 1);
}

TEST(Sampler, OnlyALoneLastSampleJoinsTheBatchBefore) {
  EXPECT_THAT(batch_sizes(33, 32, false), ElementsAre(32, 1));
  EXPECT_THAT(batch_sizes(33, 32, true), ElementsAre(33));
  EXPECT_THAT(batch_sizes(65, 32, true), ElementsAre(32, 33));
  EXPECT_THAT(batch_sizes(34, 32, true), ElementsAre(32, 2));
  EXPECT_THAT(batch_sizes(1, 32, true), ElementsAre(1));
  EXPECT_THAT(batch_sizes(2, 1, true), ElementsAre(1, 1));
}

TEST(Sampler, EveryShuffledEpochHasEverySampleOnce) {
  for (const int64_t size : {1, 2, 3, 63, 64, 65, 129, 1000}) {
    const Sampler sampler(size, {.batch_size = 8, .shuffle = true, .seed = 3, .join_lone_sample = true});
    std::vector<int> times(size);
    for (int64_t step = 0; step < 2 * sampler.steps_per_epoch(); ++step) {
      for (const int64_t index : sampler.indices(step)) EXPECT_EQ(times.at(index)++, sampler.epoch(step));
    }
    EXPECT_THAT(times, ::testing::Each(2));
  }
}

TEST(Sampler, OrderDependsOnSeedAndEpochAndNothingElse) {
  const auto make = [](uint64_t seed) {
    return Sampler(100, {.batch_size = 10, .shuffle = true, .seed = seed});
  };
  const Sampler used = make(1);
  for (int64_t step = 0; step < 30; ++step) EXPECT_EQ(used.indices(step), make(1).indices(step));
  EXPECT_NE(used.indices(3), used.indices(13));
  EXPECT_NE(used.indices(3), make(2).indices(3));
  EXPECT_NE(used.indices(13), make(2).indices(3));
  EXPECT_NE(used.random_key(3), used.random_key(4));
  EXPECT_NE(used.random_key(3), make(2).random_key(3));
}

TEST(Sampler, PartsOfABatchAddUpToIt) {
  const Sampler sampler(9, {.batch_size = 8, .shuffle = true});
  for (const int64_t step : {0, 1, 2}) {
    std::vector<int64_t> joined;
    for (int64_t replica = 0; replica < 4; ++replica) {
      const std::vector<int64_t> part =
          sampler.indices(step, Range{0, sampler.batch_size(step)}.part(replica, 4));
      joined.insert(joined.end(), part.begin(), part.end());
    }
    EXPECT_EQ(joined, sampler.indices(step));
  }
}

TEST(Sampler, HugeDataCostsNothing) {
  constexpr int64_t kSize = int64_t{1} << 50;
  const std::vector<int64_t> indices =
      Sampler(kSize + 1, {.batch_size = 1000, .shuffle = true}).indices(12345);
  EXPECT_NEAR(std::accumulate(indices.begin(), indices.end(), 0.0) / 1000 / kSize, 0.5, 0.04);
}

/// Pearson's statistic for outcomes that should be equally likely, in standard deviations from its mean.
template <class Outcome>
double surprise(const std::map<Outcome, int>& counts, double outcomes, double trials) {
  double squares = 0;
  for (const auto& [outcome, count] : counts) squares += static_cast<double>(count) * count;
  return (squares * outcomes / trials - trials - (outcomes - 1)) / std::sqrt(2 * (outcomes - 1));
}

TEST(Sampler, AllOrdersAreEquallyLikely) {
  const Sampler sampler(5, {.batch_size = 5, .shuffle = true});
  std::map<std::vector<int64_t>, int> orders;
  for (int64_t epoch = 0; epoch < 24'000; ++epoch) ++orders[sampler.indices(epoch)];
  EXPECT_NEAR(surprise(orders, 120, 24'000), 0, 4);
}

TEST(Sampler, NeighboursAreUnrelated) {
  constexpr int64_t kSize = 60'000;
  const std::vector<int64_t> order = Sampler(kSize, {.batch_size = kSize, .shuffle = true}).indices(0);
  std::map<int64_t, int> coarse;
  std::map<int64_t, int> fine;
  for (int64_t i = 0; i < kSize; i += 2) {
    ++coarse[order[i] / 2000 * 30 + order[i + 1] / 2000];
    ++fine[order[i] % 32 * 32 + order[i + 1] % 32];
  }
  EXPECT_NEAR(surprise(coarse, 30 * 30, kSize / 2.0), 0, 5);
  EXPECT_NEAR(surprise(fine, 32 * 32, kSize / 2.0), 0, 5);
}

TEST(Sampler, RefusesWhatMakesNoSense) {
  EXPECT_ERROR(Sampler(0, {}), "no samples");
  EXPECT_ERROR(Sampler(1, {.batch_size = 0}), "at least 1, not 0");
  EXPECT_ERROR(Sampler(1, {}).indices(-1), "no step -1");
  EXPECT_ERROR(Sampler(5, {.batch_size = 3}).indices(1, {1, 2}), "do not fit in a batch of 2");
}

}  // namespace
}  // namespace ramet::data
