#include <ramet/core/runtime/bf16_weight_cache.h>

#include "optim/fixtures.h"

namespace ramet::optim {
namespace {

bool copy_is_right(const Tensor& view) {
  return equal(Bf16WeightCache::convert(view, kBFloat16), view.to(kBFloat16));
}

TEST(Bf16WeightCache, AreRewrittenByDenseAndSparseUpdatesThemselves) {
  const Tensor weight = leaf(randn({5, 21}));
  AdamW optimizer({{"weight", weight}}, {.lr = 0.1});
  Bf16WeightCache copies({weight});
  const Bf16WeightCache::Guard guard(copies);
  const Tensor copy = Bf16WeightCache::convert(weight, kBFloat16);
  for (const Tensor& gradient : {randn({5, 21}), sparse_rows(tensor({3, 1}), randn({2, 21}), 5)}) {
    weight.set_grad(gradient);
    optimizer.step();
    EXPECT_TRUE(equal(copy, weight.to(kBFloat16)));
    EXPECT_TRUE(copy_is_right(weight.t().slice(1, 2)));
  }
}

TEST(Bf16WeightCache, AreRewrittenWholeWhenTheyExceedTheCaches) {
  const Tensor weight = leaf(randn({2051, 2053}));
  SGD optimizer({{"weight", weight}}, {.lr = 1});
  Bf16WeightCache copies({weight});
  const Bf16WeightCache::Guard guard(copies);
  const Tensor copy = Bf16WeightCache::convert(weight, kBFloat16);
  weight.set_grad(ones({2051, 2053}));
  optimizer.step();
  EXPECT_TRUE(equal(copy, weight.to(kBFloat16)));
}

TEST(Bf16WeightCache, AreRoundedAgainAfterAnUpdateOfASlice) {
  for (const int64_t first : {0, 2}) {
    const Tensor weight = leaf(randn({5, 21}));
    const Tensor before = weight.detach().clone();
    const Tensor slice = weight.detach().narrow(0, first, 2).detach().set_requires_grad();
    SGD optimizer({{"slice", slice}}, {.lr = 1});
    Bf16WeightCache copies({weight});
    const Bf16WeightCache::Guard guard(copies);
    const Tensor copy = Bf16WeightCache::convert(weight, kBFloat16);
    slice.set_grad(ones({2, 21}));
    optimizer.step();
    EXPECT_FALSE(equal(weight, before));
    EXPECT_TRUE(equal(copy, before.to(kBFloat16)));
    EXPECT_TRUE(copy_is_right(weight));

    EXPECT_FALSE(Bf16WeightCache::for_update(slice).defined());
    slice.data_ptr<float>()[0] = 100;
    Bf16WeightCache::updated(slice);
    EXPECT_TRUE(copy_is_right(weight));
    EXPECT_TRUE(Bf16WeightCache::for_update(weight).defined());
  }
}

TEST(Bf16WeightCache, FollowOtherWritesAndNewData) {
  const Tensor weight = leaf(randn({5, 3}));
  SGD optimizer({{"weight", weight}}, {.lr = 1});
  Bf16WeightCache copies({weight});
  const Bf16WeightCache::Guard guard(copies);
  EXPECT_TRUE(copy_is_right(weight));

  weight.detach().mul_(3);
  weight.set_grad(sparse_rows(tensor({0}), ones({1, 3}), 5));
  optimizer.step();
  EXPECT_TRUE(copy_is_right(weight));

  weight.set_data(randn({5, 3}));
  EXPECT_TRUE(copy_is_right(weight));
}

}  // namespace
}  // namespace ramet::optim
