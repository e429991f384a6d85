#include <ramet/core/guards.h>
#include <ramet/core/memory.h>

#include <thread>

#include "support/assertions.h"

namespace ramet {
namespace {

Tensor leaf(std::initializer_list<double> values) { return tensor(values).set_requires_grad(); }

TEST(Autograd, AccumulatesOverPathsAndPasses) {
  const Tensor x = leaf({3});
  const Tensor y = x * 2;
  (y * y + y + x).backward();
  EXPECT_EQ(x.grad().item<float>(), 8 * 3 + 2 + 1);
  (x * 10).backward();
  EXPECT_EQ(x.grad().item<float>(), 37);
  EXPECT_FALSE(y.grad().defined());
}

TEST(Autograd, LeavesNeverShareAGradient) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor seed = ones(2);
  ((a + b) * 1).backward(seed);
  a.grad().mul_(5);
  EXPECT_CLOSE(b.grad(), ones(2));
  EXPECT_CLOSE(seed, ones(2));
}

TEST(Autograd, AGradientIsLaidOutLikeItsLeaf) {
  const Tensor weight = randn({4, 3, 2, 2}).contiguous(MemoryFormat::ChannelsLast).set_requires_grad();
  sum(weight.flatten() * 2).backward();
  EXPECT_EQ(weight.grad().strides(), weight.strides());
}

TEST(Autograd, RefusesABackwardThatMakesNoSense) {
  EXPECT_ERROR(ones(1).backward(), "backward", "does not require");
  EXPECT_ERROR((leaf({1, 2}) * 2).backward(), "backward", "[2]");
  EXPECT_ERROR((leaf({1, 2}) * 2).backward(ones(3)), "backward", "[3]", "[2]");
  EXPECT_ERROR(arange(2).set_requires_grad(), "int64");
  EXPECT_ERROR((leaf({1}) * 2).set_requires_grad(false), "result of mul");
}

TEST(Autograd, FreesSavedTensorsUnlessTheGraphIsRetained) {
  const Device device("cpu:6");
  const Tensor x = ones(1 << 16, device).set_requires_grad();
  const Tensor loss = sum(exp(exp(exp(x * 0.01))));
  loss.backward({}, /*retain_graph=*/true);
  const int64_t retained = memory_stats(device).allocated_bytes;
  loss.backward();
  EXPECT_EQ(memory_stats(device).allocated_bytes, retained - 3 * x.nbytes());
  EXPECT_ERROR(loss.backward(), "exp", "retain_graph");
}

TEST(Autograd, AGraphThatSavesNothingServesManyPasses) {
  const Tensor x = leaf({1, 2});
  const Tensor flipped = x.view({1, 2}).t();
  for (int pass = 0; pass < 2; ++pass) sum(flipped * flipped).backward();
  EXPECT_CLOSE(x.grad(), tensor({4.0, 8.0}));
}

TEST(Autograd, ALongChainOverflowsNoStack) {
  constexpr int kLength = 1'000'000;
  for (const bool with_backward : {true, false}) {
    const Tensor x = leaf({0});
    Tensor total = x;
    for (int i = 0; i < kLength; ++i) total = total + x;
    if (with_backward) total.backward();
    EXPECT_EQ(with_backward ? x.grad().item<int>() : total.item<int>(), with_backward ? kLength + 1 : 0);
  }
}

TEST(Autograd, ThreadsCanShareALeaf) {
  const Tensor x = leaf({1});
  const auto work = [&] {
    for (int i = 0; i < 500; ++i) (x * 2).backward();
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(x.grad().item<float>(), 2000);
}

TEST(NoGradGuard, NestsAndHoldsForItsThreadOnly) {
  const Tensor x = leaf({1});
  {
    const NoGradGuard no_grad;
    std::thread([&] { EXPECT_TRUE((x * 2).requires_grad()); }).join();
    {
      const GradModeGuard again(true);
      EXPECT_TRUE((x * 2).requires_grad());
    }
    EXPECT_FALSE((x * 2).requires_grad());
    x.add_(1);
  }
  EXPECT_TRUE((x * 2).requires_grad());
  EXPECT_TRUE(x.is_leaf());
}

TEST(VersionCheck, CatchesAChangeThroughAnyAlias) {
  using Change = void (*)(const Tensor&);
  for (const Change change : std::initializer_list<Change>{
           [](const Tensor& w) { w.add_(1); }, [](const Tensor& w) { w[0].zero_(); },
           [](const Tensor& w) { w.detach().copy_(ones(2)); }, [](const Tensor& w) { w.normal_(); }}) {
    const Tensor w = leaf({1, 2});
    const Tensor loss = sum(square(w));
    {
      const NoGradGuard no_grad;
      change(w);
    }
    EXPECT_ERROR(loss.backward(), "square", "changed in place", "[2]");
  }
}

TEST(VersionCheck, CoversSavedOutputsAndSparesWhatIsNotNeeded) {
  const Tensor x = leaf({1});
  EXPECT_ERROR(exp(x).add_(1).backward(), "exp", "changed in place");
  const Tensor y = x * 1;
  const Tensor z = y * 3 + y;
  y.mul_(100);
  z.backward();
  EXPECT_EQ(x.grad().item<float>(), 4);
}

TEST(InPlace, ALeafIsRefused) { EXPECT_ERROR(leaf({1}).mul_(2), "mul_", "leaf", "NoGradGuard"); }

TEST(InPlace, TheResultOfAnyOpCanBeWrittenTo) {
  const Tensor x = ones({2, 3, 4}).set_requires_grad();
  const Tensor product = matmul(x, ones({4, 5}));
  sum(product.mul_(product)).backward();
  EXPECT_CLOSE(x.grad(), full({2, 3, 4}, 2.0 * 4 * 5));
}

TEST(Hooks, SeeTheWholeGradientAndCanReplaceIt) {
  const Tensor x = leaf({1});
  const Tensor y = x * 2;
  std::vector<float> seen;
  const auto watch = [&](const Tensor& grad) {
    seen.push_back(grad.item<float>());
    return Tensor();
  };
  y.register_hook(watch);
  y.register_hook([](const Tensor& grad) { return grad * 10; });
  y.retain_grad();
  x.register_hook(watch);
  x.remove_hook(x.register_hook([](const Tensor& grad) { return grad * 0; }));
  (y + y * 2).backward();
  EXPECT_EQ(seen, (std::vector<float>{3, 60}));
  EXPECT_EQ(y.grad().item<float>(), 30);
  EXPECT_EQ(x.grad().item<float>(), 60);
}

TEST(Hooks, MayNotChangeTheSizes) {
  const Tensor x = leaf({1});
  x.register_hook([](const Tensor&) { return ones(2); });
  EXPECT_ERROR(x.backward(), "hook", "[1]", "[2]");
  EXPECT_ERROR(ones(1).register_hook({}), "register_hook");
}

TEST(Autocast, MultipliesInBFloat16AndKeepsTheRestInFloat32) {
  const Tensor weight = ones({3, 4}).set_requires_grad();
  const AutocastGuard autocast;
  const Tensor y = linear(ones({257, 4}), weight);
  EXPECT_EQ(y.dtype(), kBFloat16);
  EXPECT_EQ(sum(y).dtype(), kFloat32);
  EXPECT_EQ(mse_loss(y, ones({257, 3})).dtype(), kFloat32);
  EXPECT_EQ(linear(ones(4, kFloat64), weight.to(kFloat64)).dtype(), kFloat64);
  sum(y).backward();
  EXPECT_CLOSE(weight.grad(), full({3, 4}, 257.0), 0);  // bfloat16 has no 257.
}

TEST(Autocast, NeverUsesAStaleCopyOfAWeight) {
  const Tensor weight = ones({1, 1, 1, 1}).set_requires_grad();
  const AutocastGuard autocast;
  const auto forward = [&] {
    return (conv2d(ones({1, 1, 1, 1}), weight) + linear(ones(1), weight[0][0])).item<float>();
  };
  EXPECT_EQ(forward(), 2);
  weight.set_data(full({1, 1, 1, 1}, 2.0));
  EXPECT_EQ(forward(), 4);
  *weight.data_ptr<float>() = 3;
  EXPECT_EQ(forward(), 6);
}

}  // namespace
}  // namespace ramet
