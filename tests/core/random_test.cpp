#include <ramet/core/kernels/philox.h>
#include <ramet/core/kernels/random.h>
#include <ramet/core/random.h>

#include <algorithm>
#include <thread>

#include "support/assertions.h"

namespace ramet {
namespace {

std::vector<uint32_t> words_of(const PhiloxBlock& block) {
  return {std::begin(block.words), std::end(block.words)};
}

/// The known answers that the generator's authors publish with Random123.
TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_EQ(words_of(philox(0, 0, 0)),
            (std::vector<uint32_t>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(words_of(philox(~0ULL, ~0ULL, ~0ULL)),
            (std::vector<uint32_t>{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(words_of(philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e)),
            (std::vector<uint32_t>{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Random, ASeedRepeatsWhateverTheDeviceStridesOrDtype) {
  manual_seed(7);
  const Tensor first = randn({301, 203});
  const Tensor second = rand(5);
  manual_seed(7);
  randn(9, kMeta);
  EXPECT_TRUE(equal(empty({203, 301}, Device("cpu:1")).t().normal_().to(kCPU), first));
  EXPECT_CLOSE(rand(5, kFloat64), second);
  EXPECT_FALSE(equal(rand(5), second));
}

TEST(Random, DistributionsHaveTheirMoments) {
  manual_seed(1);
  const Tensor normal = randn_like(empty(400'000, kFloat64));
  EXPECT_NEAR(mean(normal).item<double>(), 0, 0.007);
  EXPECT_NEAR(var(normal).item<double>(), 1, 0.01);
  EXPECT_NEAR(mean(pow(normal, 4)).item<double>(), 3, 0.07);
  EXPECT_NEAR(mean(normal.slice(0, 1) * normal.slice(0, 0, -1)).item<double>(), 0, 0.007);
  const Tensor uniform = rand_like(normal);
  EXPECT_NEAR(mean(uniform).item<double>(), 0.5, 0.002);
  EXPECT_NEAR(var(uniform).item<double>(), 1.0 / 12, 0.001);
  EXPECT_LT(max(rand(100'000, kBFloat16)).item<float>(), 1);
  EXPECT_CLOSE(mean(one_hot(randint(-2, 3, 100'000) + 2, 5).to(kFloat32), 0), full(5, 0.2), 0.005);
  EXPECT_NEAR(mean((dropout(ones(100'000), 0.3) == 0).to(kFloat32)).item<double>(), 0.3, 0.006);
  EXPECT_CLOSE(dropout(ones(9), 1), zeros(9));
}

TEST(Random, DropoutReadsPhiloxsWordsFromAnyOffset) {
  constexpr uint64_t kKey = 0xFEDC'BA98'7654'3210;
  constexpr int64_t kCount = 777;
  // The last two cross a carry into the counter's second word.
  for (const uint64_t offset :
       {uint64_t{0}, uint64_t{7}, (uint64_t{4} << 32) - 301, (uint64_t{8} << 32) - 2}) {
    std::vector<float> expected;
    for (uint64_t draw = offset; draw < offset + kCount; ++draw)
      expected.push_back(philox(kKey, draw / 4).words[draw % 4] >= uint32_t{3} << 30 ? 4 : 0);
    for (const DType dtype : {kFloat32, kBFloat16, kFloat64}) {
      const Tensor out = empty(kCount, dtype);
      kernels::dropout(out, ones(kCount, dtype), {kKey, offset}, 0.75, {});
      EXPECT_EQ(out.to_vector<float>(), expected) << offset << " " << dtype;
    }
  }
}

TEST(Random, RandpermIsAPermutation) {
  std::vector<int64_t> order = randperm(100).to_vector<int64_t>();
  EXPECT_FALSE(std::ranges::is_sorted(order));
  std::ranges::sort(order);
  EXPECT_EQ(order, arange(100).to_vector<int64_t>());
}

const int kSiteA = 0;
const int kSiteB = 0;

/// The dropout masks of some samples of a batch: two draws at site A, after `earlier` draws at site B.
Tensor masks(uint64_t step, int64_t first_sample, int64_t samples, int earlier = 0) {
  const RandomSites sites = {{&kSiteA, derive_key(0, "a")}, {&kSiteB, derive_key(0, "b")}};
  const KeyedRandomGuard keyed(
      {.seed = 3, .step = step, .first_sample = first_sample, .samples = samples, .sites = &sites});
  for (int draw = 0; draw < earlier; ++draw) {
    const RandomSiteGuard site(&kSiteB);
    rand(3);
  }
  const RandomSiteGuard site(&kSiteA);
  const Tensor first = dropout(ones({samples, 99}));
  return stack({first, dropout(ones({samples * 3, 33})).view({samples, 99})}, 1);
}

TEST(KeyedRandom, PartsOfABatchGetTheMasksOfTheWhole) {
  Tensor tail;
  std::thread([&] { tail = masks(1, 3, 4); }).join();
  EXPECT_TRUE(equal(cat({masks(1, 0, 3), tail}), masks(1, 0, 7)));
}

TEST(KeyedRandom, SamplesCallsAndStepsDifferButOtherSitesDoNotMatter) {
  const Tensor whole = masks(1, 0, 2);
  EXPECT_FALSE(equal(whole[0], whole[1]));
  EXPECT_FALSE(equal(whole[0][0], whole[0][1]));
  EXPECT_FALSE(equal(masks(2, 0, 2), whole));
  EXPECT_TRUE(equal(masks(1, 0, 2, /*earlier=*/5), whole));
}

TEST(KeyedRandom, LeavesTheGlobalGeneratorAlone) {
  manual_seed(4);
  const Tensor expected = rand(3);
  manual_seed(4);
  masks(1, 0, 2);
  EXPECT_TRUE(equal(rand(3), expected));
}

}  // namespace
}  // namespace ramet
