#include <ramet/core/memory.h>
#include <ramet/core/ops/feed_forward.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/core/runtime/bf16_weight_cache.h>
#include <ramet/core/runtime/meta.h>

#include "optim/fixtures.h"
#include "support/devices.h"

namespace ramet::optim {
namespace {

using Tensors = std::vector<Tensor>;

Tensor loss_of_every_layer(const Tensors& leaves) {
  const AutocastGuard autocast;
  const Tensor images = conv_transpose2d(conv2d(leaves[0], leaves[1]), leaves[2]);
  const Tensor hidden =
      feed_forward(images.flatten(1), {{leaves[3], leaves[4], Activation::Gelu}, {leaves[5].t(), {}}});
  const Tensor target = tensor({1, 0, 7, 3}, hidden.device());
  return linear_class_scores(hidden, leaves[6], {}, target).loss_sum +
         linear_class_scores(hidden, leaves[6], {}, target, {}, /*chunk_rows=*/3).loss_sum;
}

/// The loss, and then the gradients.
Tensors results(const Tensors& leaves) {
  Tensors all = {loss_of_every_layer(leaves)};
  all[0].backward();
  for (const Tensor& each : leaves) {
    all.push_back(each.grad());
    each.set_grad({});
  }
  return all;
}

TEST(NoWeightCopies, GivesTheBitsOfTheCacheAndOfNoGuard) {
  Tensors leaves;
  for (const Dims& sizes :
       std::vector<Dims>{{4, 8, 4, 4}, {8, 8, 3, 3}, {8, 2, 3, 3}, {24, 32}, {24}, {24, 16}, {8, 16}})
    leaves.push_back(leaf((randn(sizes) * 0.2).to(testing::device(0))));
  const Tensors plain = results(leaves);
  const Tensors cached = [&] {
    Bf16WeightCache copies(leaves);
    const Bf16WeightCache::Guard guard(copies);
    return results(leaves);
  }();
  const NoWeightCopiesGuard guard;
  const Tensors actual = results(leaves);
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(equal(actual[i], plain[i])) << i;
    EXPECT_TRUE(equal(actual[i], cached[i])) << i;
  }
}

constexpr int64_t kLayers = 16;
constexpr int64_t kWidth = 1024;
constexpr int64_t kBytesOfACopy = 2 * kWidth * kWidth;

/// Beyond the weights, which are frozen so that their gradients do not hide the copies.
template <class Layer>
int64_t peak_bytes(const Dims& input_sizes, const Dims& weight_sizes, const Layer& layer) {
  const MetaStandInGuard stand_in(Device("cuda:0"));
  const AutocastGuard autocast;
  Tensors weights(kLayers);
  for (Tensor& weight : weights) weight = empty(weight_sizes, kMeta);
  const int64_t before = memory_stats(kMeta).allocated_bytes;
  reset_peak_memory_stats(kMeta);
  Tensor x = empty(input_sizes, kMeta).set_requires_grad();
  for (const Tensor& weight : weights) x = layer(x, weight);
  x.sum().backward();
  return memory_stats(kMeta).peak_allocated_bytes - before;
}

template <class Layer>
void expect_one_copy_at_a_time(const Dims& input_sizes, const Dims& weight_sizes, const Layer& layer) {
  EXPECT_GE(peak_bytes(input_sizes, weight_sizes, layer), kLayers * kBytesOfACopy);
  const NoWeightCopiesGuard guard;
  const int64_t peak = peak_bytes(input_sizes, weight_sizes, layer);
  EXPECT_GE(peak, kBytesOfACopy);
  EXPECT_LT(peak, 2 * kBytesOfACopy);
}

TEST(NoWeightCopies, LeavesOneCopyAtATime) {
  expect_one_copy_at_a_time({4, kWidth}, {kWidth, kWidth},
                            [](const Tensor& x, const Tensor& weight) { return linear(x, weight); });
  expect_one_copy_at_a_time({4, kWidth, 1, 1}, {kWidth, kWidth, 1, 1},
                            [](const Tensor& x, const Tensor& weight) { return conv2d(x, weight); });
  expect_one_copy_at_a_time(
      {4, kWidth, 1, 1}, {kWidth, kWidth, 1, 1},
      [](const Tensor& x, const Tensor& weight) { return conv_transpose2d(x, weight); });
}

}  // namespace
}  // namespace ramet::optim
