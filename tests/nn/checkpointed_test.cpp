#include <ramet/core/autograd/grad.h>
#include <ramet/nn/nn.h>

#include "support/assertions.h"

namespace ramet::nn {
namespace {

class CheckpointedModule : public ::testing::Test {
 protected:
  /// The state and the gradients after a training step.
  static NamedTensors trained(Module& model, const Tensor& input) {
    const RandomSites sites = random_sites(model);
    Tensor loss;
    {
      const KeyedRandomGuard keyed({.seed = 1, .samples = input.size(0), .sites = &sites});
      loss = model(input).square().sum();
    }
    loss.backward();
    NamedTensors results = model.state_dict();
    for (const auto& [name, parameter] : model.named_parameters())
      results.push_back({name, parameter.grad()});
    return results;
  }

  Sequential block{Linear(4, 6), BatchNorm(6), Dropout(0.5), Linear(6, 4)};
};

TEST_F(CheckpointedModule, ChangesNeitherNamesNorStatisticsNorGradients) {
  Sequential plain(Dropout(0.2), block.clone());
  Sequential wrapped(Dropout(0.2), Checkpointed(block.clone()));
  const Tensor input = randn({7, 4});
  const NamedTensors expected = trained(plain, input);
  const NamedTensors actual = trained(*wrapped.clone(), input);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].name, expected[i].name);
    EXPECT_TRUE(actual[i].tensor.equal(expected[i].tensor)) << actual[i].name;
  }
}

TEST_F(CheckpointedModule, ChangingABiasBeforeBackwardIsAnError) {
  const Tensor loss = Checkpointed(block)(randn({7, 4})).sum();
  block.parameters()[1].detach().add_(1);
  EXPECT_ERROR(loss.backward(), "Sequential", "changed in place");
}

TEST_F(CheckpointedModule, BackwardUsesTheModesOfForward) {
  const Child<Module> shared = BatchNorm(4);
  const Child<Module> owner = Sequential(shared);
  Checkpointed wrapped(Sequential(block, shared, Tanh(), owner));
  const Tensor x = randn({7, 4}).requires_grad_();
  for (const bool training : {true, false}) {
    wrapped.train(training);
    shared->train(!training);
    const Child<Module> plain = wrapped.module->clone();
    manual_seed(3);
    const Tensor expected = autograd::grad({plain(x).sin().sum()}, {x})[0];
    manual_seed(3);
    const Tensor loss = wrapped(x).sin().sum();
    wrapped.train(!training);
    shared->train(training);
    EXPECT_TRUE(autograd::grad({loss}, {x})[0].equal(expected));
    EXPECT_EQ(owner->is_training(), !training);
    EXPECT_EQ(shared->is_training(), training);
  }
}

}  // namespace
}  // namespace ramet::nn
