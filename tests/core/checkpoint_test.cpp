#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/memory.h>
#include <ramet/core/random.h>

#include "support/assertions.h"

namespace ramet {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;

Unary checkpointed(const Unary& function) {
  return [function](const Tensor& x) { return checkpoint(function, x); };
}

class ActivationCheckpoint : public ::testing::Test {
 protected:
  /// The output, the gradients and the next random number, side by side.
  Tensor outcome(const Unary& function) const {
    manual_seed(3);
    const Tensor out = function(input);
    const Tensor between = rand({1});
    out.square().sum().backward();
    std::vector<Tensor> parts{out.flatten().to(kFloat32), between, rand({1})};
    for (const Tensor& leaf : {input, weight}) {
      if (leaf.requires_grad()) parts.push_back(leaf.grad().flatten());
      leaf.set_grad({});
    }
    return cat(parts);
  }

  Tensor input = randn({6, 8}).set_requires_grad();
  Tensor weight = randn({8, 8}).set_requires_grad();
  Unary layer = [this](const Tensor& x) { return dropout(tanh(linear(x, weight)), 0.3) * rand_like(x); };
};

TEST_F(ActivationCheckpoint, GivesTheBitsOfAPlainCallAndLeavesTheGeneratorAsItWould) {
  const Unary twice = [&](const Tensor& x) { return layer(layer(x)); };
  const Unary nested = checkpointed([&](const Tensor& x) { return checkpoint(layer, checkpoint(layer, x)); });
  for (const bool autocast : {false, true}) {
    const AutocastGuard precision(autocast);
    EXPECT_TRUE(outcome(checkpointed(twice)).equal(outcome(twice)));
    EXPECT_TRUE(outcome(nested).equal(outcome(twice)));
  }
}

TEST_F(ActivationCheckpoint, CapturedParametersGetGradientsThoughTheInputNeedsNone) {
  input.set_requires_grad(false);
  EXPECT_TRUE(outcome(checkpointed(layer)).equal(outcome(layer)));
}

TEST_F(ActivationCheckpoint, AParameterUsedInTwoOfThemGetsItsGradientOnce) {
  int calls = 0;
  weight.register_hook([&](const Tensor&) {
    ++calls;
    return Tensor();
  });
  checkpoint(layer, checkpoint(layer, input)).sum().backward();
  EXPECT_EQ(calls, 1);
}

TEST_F(ActivationCheckpoint, TakesSeveralInputsAndServesResultsThatLeaveByTheSide) {
  Tensor side;
  checkpoint(
      [&](const std::vector<Tensor>& x) {
        const Tensor product = x[0] * exp(x[1]);
        if (!is_recomputing()) side = product;
        return tanh(product);
      },
      {input, weight[0], Tensor()});
  side.sum().backward();
  EXPECT_CLOSE(input.grad(), exp(weight[0]).expand({6, 8}));
}

TEST_F(ActivationCheckpoint, RunsAgainOnceAndOnlyForBackward) {
  std::vector<bool> calls;
  const Unary noted = [&](const Tensor& x) {
    calls.push_back(is_recomputing());
    return layer(x);
  };
  const Tensor loss = checkpoint(noted, input).sum();
  EXPECT_EQ(calls, std::vector{false});
  loss.backward({}, /*retain_graph=*/true);
  loss.backward();
  EXPECT_EQ(calls, (std::vector{false, true}));
}

TEST_F(ActivationCheckpoint, HoldsOnlyTheInput) {
  const Tensor x = randn({1 << 16}).set_requires_grad();
  const int64_t before = memory_stats(kCPU).allocated_bytes;
  {
    const Tensor out = checkpoint([](const Tensor& t) { return tanh(sin(exp(tanh(t)))); }, x);
    EXPECT_EQ(memory_stats(kCPU).allocated_bytes - before, out.nbytes());
    out.sum().backward();
    EXPECT_EQ(memory_stats(kCPU).allocated_bytes - before, out.nbytes() + x.grad().nbytes());
  }
}

TEST_F(ActivationCheckpoint, AChangeBeforeBackwardIsAnError) {
  for (const Tensor& changed : {input, weight}) {
    const Tensor loss = checkpoint(layer, input).sum();
    changed.detach().mul_(2);
    EXPECT_ERROR(loss.backward(), "changed in place");
  }
  const Unary fickle = [](const Tensor& x) { return is_recomputing() ? exp(exp(x)) : exp(x); };
  EXPECT_ERROR(checkpoint(fickle, input).sum().backward(), "checkpoint", "other ops");
}

}  // namespace
}  // namespace ramet
