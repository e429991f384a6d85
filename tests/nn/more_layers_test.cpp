// What the comparisons with PyTorch leave out for the layers of volumes, channels and padding.

#include <ramet/core/ops.h>

#include "nn/models.h"

namespace ramet::nn {
namespace {

TEST(VolumeLayers, CloneToEqualAndSeparateModules) {
  Sequential model(Conv3d(2, 4, 2), InstanceNorm(4, {.affine = true, .track_running_stats = true}),
                   ConstantPad3d(1, 0.5), MaxPool3d(2), AvgPool3d(1), AdaptiveMaxPool3d(2),
                   AdaptiveAvgPool3d(2), Dropout2d(), Flatten(1, 2), PixelShuffle(2), ReflectionPad2d(1),
                   PixelUnshuffle(3));
  const Tensor input = randn({3, 2, 4, 4, 4});
  model(input);
  model.eval();
  const std::shared_ptr<Sequential> copy = model.clone();
  EXPECT_TRUE(same_state(model, *copy));
  EXPECT_CLOSE((*copy)(input), model(input), 0);
  for (size_t i = 0; i < model.state_dict().size(); ++i)
    EXPECT_FALSE(model.state_dict()[i].tensor.is_alias_of(copy->state_dict()[i].tensor));
}

TEST(VolumeLayers, TheFirstOfEqualMaximaGetsTheGradient) {
  const Tensor x = tensor({0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 0.0}).requires_grad_();
  (max_pool3d(x.view({1, 2, 2, 2}), 2) + adaptive_max_pool3d(x.view({1, 2, 2, 2}), 1)).sum().backward();
  EXPECT_THAT(x.grad().to_vector<double>(), ElementsAre(0, 0, 0, 2, 0, 0, 0, 0));
}

TEST(Dropout2d, ASampleLosesTheSameChannelsInAnyShareOfTheBatch) {
  const auto run = [](int64_t first, int64_t samples) {
    const KeyedRandomGuard keyed({.seed = 1, .first_sample = first, .samples = samples});
    return Dropout2d(0.25).forward(ones({samples, 100, 2, 3, 2}));
  };
  const Tensor whole = run(0, 8);
  EXPECT_CLOSE(cat({run(0, 3), run(3, 5)}), whole, 0);
  EXPECT_CLOSE(whole.amin({2, 3, 4}), whole.amax({2, 3, 4}), 0);
  EXPECT_NEAR(whole.mean().item<double>(), 1, 0.08);
  EXPECT_NEAR(whole.max().item<double>(), 1 / 0.75, 1e-6);
  EXPECT_EQ(Dropout(0.5).forward(ones({2, 2, 2, 2, 2})).max().item<double>(), 2);
}

TEST(InstanceNorm, RecomputingLeavesTheRunningStatisticsAlone) {
  const InstanceNorm norm(2, {.momentum = 0.5, .affine = true, .track_running_stats = true});
  const Tensor input = randn({3, 2, 5});
  Checkpointed(norm).forward(input).square().sum().backward();
  EXPECT_CLOSE(norm.running_mean, input.mean({0, 2}) / 2, 1e-6);
}

TEST(VolumeLayers, ErrorsNameTheOpThatWasCalled) {
  const Tensor volume = ones({1, 2, 3, 4, 5});
  EXPECT_ERROR(conv3d(volume, ones({1, 2, 4, 1, 1})), "conv3d", "does not fit", "[1, 2, 3, 4, 5]");
  EXPECT_ERROR(conv3d(volume, ones({1, 3, 1, 1, 1})), "conv3d", "has 2 channels");
  EXPECT_ERROR(conv3d(volume, ones({1, 2, 1, 1})), "conv3d", "5 dimensions");
  EXPECT_ERROR(conv3d(volume, ones({1, 2, 1, 1, 1}, kFloat64)), "conv3d", "one dtype");
  EXPECT_ERROR(max_pool3d(volume, {1, 1, 6}), "max_pool3d", "does not fit", "[1, 2, 3, 4, 5]");
  EXPECT_ERROR(avg_pool3d(volume, {2, 2}), "avg_pool3d", "1 or 3 numbers");
  EXPECT_ERROR(avg_pool3d(volume, 2, {.padding = {2, 0, 0}}), "avg_pool3d", "more than half");
  EXPECT_ERROR(adaptive_max_pool3d(ones({2, 2, 2}), 1), "adaptive_max_pool3d", "[N, C, D, H, W]");
  EXPECT_ERROR(unfold(volume, 2), "unfold", "[N, C, H, W]");
  EXPECT_ERROR(unfold(volume[0], 5), "unfold", "does not fit");
  EXPECT_ERROR(unfold(volume[0], 2, {.stride = 0}), "unfold", "stride");
  EXPECT_ERROR(pixel_shuffle(volume, 2), "pixel_shuffle", "does not divide");
  EXPECT_ERROR(pixel_unshuffle(volume, 0), "pixel_unshuffle", "positive");
  EXPECT_ERROR(instance_norm(ones({2, 3, 1, 1})), "instance_norm", "more than one value");
  EXPECT_ERROR(instance_norm(volume, ones({3})), "instance_norm", "must be [2]");
  EXPECT_ERROR(InstanceNorm(3).forward(volume), "InstanceNorm", "[N, 3, ...]");
  EXPECT_ERROR(dropout2d(volume, 1.5), "dropout2d", "between 0 and 1");
  EXPECT_ERROR(ZeroPad2d({1, 2}), "ZeroPad2d", "1 or 4 numbers");
}

}  // namespace
}  // namespace ramet::nn
