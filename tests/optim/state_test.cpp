#include "optim/fixtures.h"

namespace ramet::optim {
namespace {

template <class Kind, class Options>
void expect_exact_resume(const Options& options) {
  const nn::Mixed unbroken;
  auto resumed = unbroken.clone();
  Kind optimizer(unbroken.named_parameters(), options);
  NamedTensors saved;
  for (int round = 0; round < 4; ++round) {
    resumed = resumed->clone();
    NamedTensors reordered = resumed->named_parameters();
    std::rotate(reordered.begin(), reordered.begin() + round, reordered.end());
    Kind fresh(reordered, options);
    fresh.load_state_dict(saved);
    for (int step = 0; step < 2; ++step) {
      train_step(*resumed, fresh);
      train_step(unbroken, optimizer);
    }
    saved = fresh.state_dict();
  }
  EXPECT_TRUE(nn::same_state(*resumed, unbroken));
}

TEST(OptimizerState, ResumesExactlyByName) {
  expect_exact_resume<SGD>(SGDOptions{.lr = 0.1, .momentum = 0.9, .dampening = 0.3});
  expect_exact_resume<Adam>(AdamOptions{.amsgrad = true});
  expect_exact_resume<AdamW>(AdamWOptions{});
  expect_exact_resume<RMSprop>(RMSpropOptions{.momentum = 0.5, .centered = true});
  expect_exact_resume<Adagrad>(AdagradOptions{.lr_decay = 0.1, .initial_accumulator_value = 1});
}

TEST(OptimizerState, FollowsAModelThatMoves) {
  nn::Mixed moving;
  const auto staying = moving.clone();
  Adam optimizer(moving.named_parameters(), {.lr = 0.1});
  Adam reference(staying->named_parameters(), {.lr = 0.1});
  for (const Device device : {Device("cpu:1"), Device("cpu:2")}) {
    train_step(moving, optimizer);
    train_step(*staying, reference);
    moving.to(device);
  }
  EXPECT_TRUE(nn::same_state(moving, *staying));

  moving.to(kFloat64);
  train_step(moving, optimizer);
  train_step(*staying, reference);
  EXPECT_TRUE(moving.gain.is_leaf());
  EXPECT_CLOSE(moving.gain, staying->gain, 1e-5);
  EXPECT_EQ(optimizer.state_dict()[1].tensor.options(), TensorOptions(kFloat64, "cpu:2"));
}

TEST(OptimizerState, IsFloat32ForASixteenBitParameter) {
  const Tensor w = leaf_with_gradient(ones({3}, kBFloat16));
  Adam optimizer({{"w", w}});
  optimizer.step();
  const NamedTensors state = optimizer.state_dict();
  ASSERT_THAT(names_of(state), ElementsAre("w.step", "w.exp_avg", "w.exp_avg_sq"));
  EXPECT_EQ(state[0].tensor.dtype(), kInt64);
  EXPECT_EQ(state[1].tensor.dtype(), kFloat32);
  EXPECT_CLOSE(state[1].tensor, full({3}, 0.1));
}

TEST(OptimizerState, LoadingCopiesAndReplaces) {
  SGD optimizer({{"w", leaf_with_gradient(ones({2}))}}, {.momentum = 0.5});
  const NamedTensors saved = {{"w.step", full({}, 3)}, {"w.momentum_buffer", full({2}, 4.0)}};
  optimizer.load_state_dict(saved);
  optimizer.step();
  EXPECT_CLOSE(optimizer.state_dict()[1].tensor, full({2}, 3.0));
  EXPECT_CLOSE(saved[1].tensor, full({2}, 4.0));

  optimizer.load_state_dict({});
  EXPECT_THAT(optimizer.state_dict(), IsEmpty());
}

TEST(OptimizerState, ListsEveryMismatchAndChangesNothing) {
  Adam optimizer({{"a", leaf_with_gradient(ones({2}))}, {"b", leaf_with_gradient(ones({2}))}});
  optimizer.step();
  const NamedTensors wrong = {{"a.step", full({}, 9)},      {"a.exp_avg", zeros({3})},
                              {"b.step", full({}, -1)},     {"b.exp_avg", zeros({2})},
                              {"b.exp_avg_sq", zeros({2})}, {"c.sum", zeros({2})}};
  EXPECT_INPUT_ERROR(optimizer.load_state_dict(wrong), "a.exp_avg has the shape [3], but needs [2]",
                     "a.exp_avg_sq is missing", "b.step is -1", "c.sum is unexpected");
  EXPECT_EQ(optimizer.state_dict()[0].tensor.item<int64_t>(), 1);
  EXPECT_CLOSE(optimizer.state_dict()[4].tensor, full({2}, 0.1));
}

TEST(OptimizerState, AParameterThatChangedShapeIsAnError) {
  const Tensor w = leaf_with_gradient(ones({2}));
  Adam optimizer({{"w", w}});
  optimizer.step();
  optimizer.zero_grad();
  w.set_data(zeros({5}));
  w.set_grad(ones({5}));
  EXPECT_ERROR(optimizer.step(), "w is now [5], but its state is [2]");
}

TEST(State, DecaysToZeroWithoutStayingSubnormal) {
  const Tensor parameter = leaf_with_gradient(full({19}, 1e-30));
  Adam optimizer({{"p", parameter}});
  optimizer.step();
  parameter.set_grad(zeros({19}));
  for (int step = 0; step < 200; ++step) optimizer.step();
  for (const auto& [name, tensor] : optimizer.state_dict())
    EXPECT_EQ((tensor != 0).any().item<bool>(), name == "p.step") << name;
}

}  // namespace
}  // namespace ramet::optim
