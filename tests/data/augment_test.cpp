#include <ramet/data/augment.h>
#include <ramet/data/text.h>

#include <cstdlib>
#include <set>

#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet::data {
namespace {

constexpr int64_t kSide = 16;

/// Images whose first channel is the row and whose second is the column, each counted from 1.
DatasetPtr coordinates(const ArrayOptions& options = {}) {
  const Tensor ramp = arange(1, kSide + 1).to(kFloat32);
  const Tensor image = stack({ramp.view({kSide, 1}).expand({kSide, kSide}), ramp.expand({kSide, kSide})}, 0);
  return tensor_dataset(image.expand({4, 2, kSide, kSide}), arange(4), options);
}

Tensor draw(const DatasetPtr& dataset, std::optional<uint64_t> key,
            const std::vector<int64_t>& indices = {0}) {
  return dataset->get_batch({indices, key}).inputs();
}

double at(const Tensor& batch, int64_t channel, int64_t y, int64_t x) {
  return batch.select(0, 0).select(0, channel).select(0, y).select(0, x).item<double>();
}

TEST(Augment, DependsOnlyOnTheKeyAndTheSample) {
  const DatasetPtr dataset = augmented(coordinates(), {RandomResizedCrop(), 2, true, true});
  const Tensor whole = draw(dataset, 7, {0, 1, 2});
  EXPECT_TRUE(equal(draw(dataset, 7, {2}), whole.narrow(0, 2, 1)));
  EXPECT_FALSE(equal(whole.narrow(0, 0, 1), whole.narrow(0, 1, 1)));
  EXPECT_FALSE(equal(draw(dataset, 8, {0, 1, 2}), whole));
  EXPECT_TRUE(equal(draw(dataset, std::nullopt), draw(coordinates(), std::nullopt)));
  EXPECT_EQ(draw(dataset, 7, {}).sizes(), (Dims{0, 2, kSide, kSide}));
}

TEST(Augment, ACropIsAWindowOfTheImageWithBlackAroundIt) {
  const Normalize normalize{{2, 3}, {4}};
  const DatasetPtr dataset = augmented(coordinates({.normalize = normalize}), {.crop_padding = 1}, normalize);
  Tensor padded = zeros({1, 2, kSide + 2, kSide + 2});
  padded.narrow(2, 1, kSide).narrow(3, 1, kSide).copy_(draw(coordinates(), std::nullopt));
  std::set<std::pair<int64_t, int64_t>> corners;
  for (uint64_t key = 0; key < 100; ++key) {
    const Tensor crop = draw(dataset, key) * 4 + tensor({2.0, 3.0}).view({2, 1, 1});
    const auto top = static_cast<int64_t>(at(crop, 0, 5, 5)) - 5;
    const auto left = static_cast<int64_t>(at(crop, 1, 5, 5)) - 5;
    ASSERT_TRUE(equal(crop, padded.narrow(2, top, kSide).narrow(3, left, kSide)));
    corners.emplace(top, left);
  }
  EXPECT_EQ(corners.size(), 9);
}

TEST(Augment, HalfOfTheImagesAreMirrored) {
  const DatasetPtr dataset = augmented(coordinates(), {.horizontal_flip = true});
  const Tensor plain = draw(dataset, std::nullopt);
  const Tensor mirrored = plain.index_select(3, arange(kSide - 1, -1, -1));
  int count = 0;
  for (uint64_t key = 0; key < 400; ++key) {
    const Tensor image = draw(dataset, key);
    ASSERT_TRUE(equal(image, plain) || equal(image, mirrored));
    count += equal(image, mirrored) ? 1 : 0;
  }
  EXPECT_NEAR(count, 200, 40);
}

TEST(Augment, AResizedCropHasTheAreaAndTheProportionsAskedFor) {
  const DatasetPtr dataset = augmented(coordinates(), {RandomResizedCrop{{0.125, 0.125}, {2, 2}}});
  std::set<double> tops;
  for (uint64_t key = 0; key < 200; ++key) {
    // 4 rows and 8 columns are stretched to 16 each.
    const Tensor image = draw(dataset, key);
    ASSERT_NEAR(at(image, 0, 9, 0) - at(image, 0, 5, 0), 1, 1e-5);
    ASSERT_NEAR(at(image, 1, 0, 9) - at(image, 1, 0, 5), 2, 1e-5);
    tops.insert(at(image, 0, 5, 0));
  }
  EXPECT_EQ(tops.size(), kSide - 4 + 1);
}

TEST(Augment, RefusesWhatIsNoImageOrHasTargetsAtPositions) {
  EXPECT_INPUT_ERROR(augmented(tensor_dataset(ones({3, 5}), arange(3)), {}), "only images");
  EXPECT_INPUT_ERROR(augmented(tensor_dataset(ones({3, 1, 8, 8}), ones({3, 8, 8})), {}), "would not move");
  EXPECT_INPUT_ERROR(augmented(coordinates(), {RandomResizedCrop{{0.9, 0.1}}}), "scale is [0.9, 0.1]");
}

TEST(Text, WindowsFollowEachOtherAndMoveOnlyInTraining) {
  const testing::TempFolder folder;
  ::setenv("RAMET_CACHE", folder.path().c_str(), 1);
  const Corpus corpus(folder.write("text", "abcdefghijklmno"), Tokenizer::bytes());
  ::unsetenv("RAMET_CACHE");
  const DatasetPtr dataset = text_dataset(corpus, {.context = 4});
  ASSERT_EQ(dataset->size(), 3);
  const std::vector<int64_t> all{0, 1, 2};
  EXPECT_TRUE(equal(draw(dataset, std::nullopt, all), arange(12).view({3, 4}) + int{'a'}));

  std::set<int64_t> last_starts;
  for (uint64_t key = 0; key < 50; ++key) {
    const Batch batch = dataset->get_batch({all, key});
    ASSERT_TRUE(equal(batch.targets(), batch.inputs() + 1));
    last_starts.insert(batch.inputs().data_ptr<int64_t>()[8]);
  }
  EXPECT_EQ(last_starts, (std::set<int64_t>{'i', 'j', 'k'}));
  EXPECT_EQ(draw(dataset, 1, {}).sizes(), (Dims{0, 4}));
  EXPECT_INPUT_ERROR(text_dataset(corpus.slice({0, 4}), {.context = 4}), "4 tokens");
}

}  // namespace
}  // namespace ramet::data
