#include <gmock/gmock.h>
#include <ramet/data/split.h>
#include <ramet/data/synthetic.h>

#include "counting_dataset.h"
#include "support/assertions.h"

namespace ramet::data {
namespace {

using testing::all_of;
using ::testing::ElementsAre;

DatasetPtr counting(int64_t size) { return std::make_shared<testing::CountingDataset>(size); }
std::vector<int64_t> ids_of(const DatasetPtr& dataset) {
  return all_of(dataset).inputs().to_vector<int64_t>();
}

TEST(Range, PartsAreEvenAndMayBeEmpty) {
  const Range seven{10, 7};
  EXPECT_THAT((std::vector{seven.part(0, 3), seven.part(1, 3), seven.part(2, 3)}),
              ElementsAre(Range{10, 3}, Range{13, 2}, Range{15, 2}));
  EXPECT_EQ((Range{0, 1}.part(3, 4)), (Range{1, 0}));
  EXPECT_ERROR(seven.part(3, 3), "no part 3 of 3");
}

TEST(Batch, SlicesAndMovesEveryTensor) {
  const Batch batch(NamedTensors{{"inputs", arange(8).view({4, 2})}, {"mask", arange(4)}});
  EXPECT_TRUE(batch.contains("mask"));
  EXPECT_FALSE(batch.contains("targets"));
  const Batch middle = batch.slice({1, 2});
  EXPECT_TRUE(middle.inputs().is_alias_of(batch.inputs()));
  EXPECT_THAT(middle.inputs().to_vector<int64_t>(), ElementsAre(2, 3, 4, 5));
  EXPECT_THAT(middle.at("mask").to_vector<int64_t>(), ElementsAre(1, 2));
  EXPECT_EQ(batch.slice({4, 0}).size(), 0);
  EXPECT_EQ(batch.to("cpu:1").at("mask").device(), Device("cpu:1"));
}

TEST(Batch, MistakesAreNamed) {
  EXPECT_ERROR(Batch(ones({2}), ones({3})), R"("targets" has 3 samples, but "inputs" has 2)");
  EXPECT_ERROR(Batch(ones({}), ones({1})), R"("inputs" has no dimension)");
  EXPECT_ERROR(Batch(NamedTensors{{"a", ones({1})}, {"a", ones({1})}}), "used twice");
  EXPECT_ERROR(Batch().inputs(), R"(no tensor named "inputs")");
  EXPECT_ERROR(Batch(ones({2}), ones({2})).slice({1, 2}), "do not fit in a batch of 2");
}

TEST(Dataset, OneOfTheUsersOwnIsCheckedByDefault) {
  EXPECT_INPUT_ERROR(counting(600)->check({.classes = 599}), "sample 599 has label 599", "0 to 598");
  EXPECT_INPUT_ERROR(counting(600)->check({.vocab_size = 300}), "sample 300 has id 300");
  EXPECT_NO_THROW(counting(600)->check({.classes = 599, .ignore_index = 599, .vocab_size = 600}));
}

TEST(Subset, PicksSamplesAndChecksItsIndices) {
  EXPECT_THAT(ids_of(subset(counting(9), {8, 2, 2})), ElementsAre(8, 2, 2));
  EXPECT_ERROR(subset(counting(9), {9}), "no sample 9", "0 to 8");
  EXPECT_ERROR(testing::samples_of(subset(counting(9), {8}), {1}), "no sample 1");
}

TEST(HoldOut, DividesTheSamplesByTheSeed) {
  const Split split = hold_out(counting(100), 0.1, 1);
  std::vector<int64_t> both = ids_of(split.train);
  const std::vector<int64_t> held = ids_of(split.validation);
  EXPECT_EQ(held.size(), 10);
  both.insert(both.end(), held.begin(), held.end());
  std::sort(both.begin(), both.end());
  EXPECT_EQ(both, ids_of(counting(100)));

  EXPECT_EQ(ids_of(hold_out(counting(100), 0.1, 1).validation), held);
  EXPECT_EQ(hold_out(counting(100), 0.1, 1).train->fingerprint(), split.train->fingerprint());
  EXPECT_NE(ids_of(hold_out(counting(100), 0.1, 2).validation), held);
  EXPECT_NE(hold_out(counting(100), 0.1, 2).train->fingerprint(), split.train->fingerprint());
}

TEST(HoldOut, GivesEverySampleTheSameChance) {
  std::vector<int> times(5);
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    for (const int64_t id : ids_of(hold_out(counting(5), 0.4, seed).validation)) ++times[id];
  }
  for (const int count : times) EXPECT_NEAR(count, 800, 90);  // Four standard deviations.
}

TEST(HoldOut, LeavesNeitherSideEmpty) {
  EXPECT_EQ(hold_out(counting(3), 0.01, 0).validation->size(), 1);
  EXPECT_EQ(hold_out(counting(3), 0.99, 0).train->size(), 1);
  EXPECT_INPUT_ERROR(hold_out(counting(1), 0.5, 0), "at least 2 samples");
  EXPECT_INPUT_ERROR(hold_out(counting(3), 1, 0), "between 0 and 1, not 1");
}

TEST(Synthetic, ClassesHaveTheShapeAndMomentsAskedFor) {
  const DatasetPtr dataset = synthetic_classes({3, 4, 5}, 7, {.samples = 500, .dtype = kFloat64});
  const Batch batch = all_of(dataset);
  EXPECT_EQ(batch.inputs().sizes(), Dims({500, 3, 4, 5}));
  EXPECT_EQ(batch.inputs().dtype(), kFloat64);
  EXPECT_TRUE(batch.inputs().is_contiguous(MemoryFormat::ChannelsLast));
  EXPECT_NEAR(batch.inputs().mean().item<double>(), 0, 0.03);
  EXPECT_NEAR(batch.inputs().square().mean().item<double>(), 1, 0.03);
  EXPECT_EQ(batch.targets().min().item<int>(), 0);
  EXPECT_EQ(batch.targets().max().item<int>(), 6);
  EXPECT_EQ(synthetic_classes({2}, 1000, {.samples = 1})->info().classes, 1000);
}

TEST(Synthetic, DependsOnTheSeedAlone) {
  const std::string first = synthetic_classes({4}, 2, {.seed = 1})->fingerprint();
  EXPECT_EQ(synthetic_classes({4}, 2, {.seed = 1})->fingerprint(), first);
  EXPECT_NE(synthetic_classes({4}, 2, {.seed = 2})->fingerprint(), first);
}

TEST(Synthetic, TokensAreFollowedByTheirTargets) {
  const DatasetPtr dataset = synthetic_tokens(50, 6, {.samples = 3});
  const Batch batch = all_of(dataset);
  EXPECT_EQ(batch.targets().sizes(), Dims({3, 6}));
  EXPECT_TRUE(batch.inputs().slice(1, 1).equal(batch.targets().slice(1, 0, 5)));
  EXPECT_EQ(dataset->info().vocab_size, 50);
  EXPECT_EQ(synthetic_tokens(50, 1)->info().target_shape, Dims({1}));
}

TEST(Synthetic, RefusesImpossibleSizes) {
  EXPECT_INPUT_ERROR(synthetic_classes({3, 0}, 2), "shape [3, 0]");
  EXPECT_INPUT_ERROR(synthetic_classes({int64_t{1} << 40, int64_t{1} << 40}, 2), "cannot make");
  EXPECT_INPUT_ERROR(synthetic_classes({3}, 0), "classes must be at least 1");
  EXPECT_INPUT_ERROR(synthetic_tokens(0, 4), "vocab_size must be at least 1");
}

}  // namespace
}  // namespace ramet::data
