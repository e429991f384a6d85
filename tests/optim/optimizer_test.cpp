// tests/python/test_optimizers.py compares the formulas with PyTorch's.

#include <ramet/core/memory.h>

#include "optim/fixtures.h"

namespace ramet::optim {
namespace {

TEST(Optimizer, UpdatesWhatIsTiedOrSharedOnce) {
  const auto model = nn::Mixed().clone();
  model->to("cpu:1");
  NamedTensors listed_twice = model->named_parameters();
  listed_twice.push_back({"head.weight", model->head->weight});
  SGD optimizer(listed_twice, {.lr = 0.5});
  EXPECT_EQ(optimizer.parameters().size(), 6U);

  const auto before = model->clone();
  train_step(*model, optimizer);
  EXPECT_CLOSE(model->head->weight, before->head->weight - 0.5 * model->head->weight.grad());
  EXPECT_CLOSE(model->again->weight, before->again->weight - 0.5 * model->again->weight.grad());
}

TEST(Optimizer, AFrozenLayerOfAReplicaGetsNoGradientDecayOrState) {
  nn::Mixed source;
  source.freeze("hidden.*");
  const auto replica = source.clone(Device("cpu:1"));
  AdamW optimizer(replica->named_parameters(), {.lr = 0.1, .weight_decay = 0.5});
  train_step(*replica, optimizer);

  EXPECT_FALSE(replica->hidden->weight.grad().defined());
  EXPECT_TRUE(nn::same_state(*replica->hidden, *source.hidden));
  EXPECT_FALSE(nn::same_state(*replica->head, *source.head));
  EXPECT_THAT(names_of(optimizer.state_dict()), ::testing::Not(::testing::Contains("hidden.weight.step")));
}

TEST(Optimizer, SkipsAnUnusedParameterAndOneFrozenAfterBackward) {
  const Tensor unused = leaf(ones({3}));
  const Tensor frozen = leaf_with_gradient(ones({3})).set_requires_grad(false);
  AdamW optimizer({{"unused", unused}, {"frozen", frozen}}, {.lr = 0.1, .weight_decay = 0.5});
  optimizer.step();
  EXPECT_TRUE(equal(unused, ones({3})));
  EXPECT_TRUE(equal(frozen, zeros({3})));
  EXPECT_THAT(optimizer.state_dict(), IsEmpty());
}

TEST(Optimizer, AStepBetweenForwardAndBackwardIsAnError) {
  const Tensor w = leaf_with_gradient(ones({2}));
  const Tensor loss = square(w).sum();
  SGD({{"w", w}}).step();
  EXPECT_ERROR(loss.backward(), "square");
}

TEST(Optimizer, TheFirstGroupThatFitsWinsAndSchedulesScaleEach) {
  NamedTensors named;
  for (const char* name : {"a.weight", "a.bias", "b.bias", "b.weight"})
    named.push_back({name, leaf_with_gradient(ones({}))});
  SGD optimizer(named, {.lr = 1});
  SGDOptions& biases = optimizer.add_group("*.bias");
  optimizer.add_group("a.*").lr = 4;
  biases.lr = 2;

  optimizer.step(constant_schedule({.warmup_steps = 4}), 0);
  EXPECT_CLOSE(stack(optimizer.parameters()), tensor({-1.0, -0.5, -0.5, -0.25}));
  EXPECT_EQ(optimizer.options(2).lr, 4);
  EXPECT_INPUT_ERROR(optimizer.add_group("c.*"), "\"c.*\" matches no parameter", "a.weight");
}

TEST(Optimizer, ServesSeveralDevicesAndDtypesAtOnce) {
  const std::vector<TensorOptions> kinds = {
      {kFloat32, "cpu:1"}, {kFloat64, kCPU}, {kBFloat16, "cpu:1"}, {kFloat16, kCPU}};
  NamedTensors named = {{"sized", leaf_with_gradient(empty({5}, kMeta))},
                        {"none", leaf_with_gradient(ones({0}))}};
  for (const TensorOptions& kind : kinds) {
    named.push_back({std::string(dtype_name(kind.dtype())), leaf_with_gradient(full({37}, 3, kind))});
  }
  Adam(named, {.lr = 0.25}).step();
  // Adam's first step has the size of the learning rate.
  for (size_t i = 2; i < named.size(); ++i) EXPECT_CLOSE(named[i].tensor, full({37}, -0.25)) << named[i].name;
}

TEST(Optimizer, PairsElementsWhateverTheStrides) {
  const Tensor start = randn({4, 6});
  const Tensor gradient = randn({4, 6});
  const Tensor backing = zeros({4, 12});
  const NamedTensors named = {
      {"plain", leaf(start)},
      {"transposed", leaf(start.t().contiguous().t())},
      {"with_gaps", backing.slice(1, 0, 12, 2).copy_(start).detach().set_requires_grad()}};
  RMSprop optimizer(named, {.momentum = 0.5, .centered = true});
  for (const Tensor& given : {gradient, gradient.t().contiguous().t(), gradient[0].expand({4, 6})}) {
    named[0].tensor.set_grad(given.contiguous());
    for (const size_t i : {1, 2}) named[i].tensor.set_grad(given);
    optimizer.step();
  }
  EXPECT_FALSE(allclose(named[0].tensor, start));
  EXPECT_CLOSE(named[1].tensor, named[0].tensor);
  EXPECT_CLOSE(backing.slice(1, 0, 12, 2), named[0].tensor);
  EXPECT_CLOSE(backing.slice(1, 1, 12, 2), zeros({4, 6}));
}

TEST(Optimizer, GivesTheSameBitsOnAnyNumberOfThreads) {
  const auto run = [](int threads) {
    manual_seed(1);
    const DeviceGuard device(device_with_threads(threads));
    NamedTensors named;
    for (const int64_t size : {3, 50001, 1, 2048, 70007})
      named.push_back({std::to_string(size), leaf_with_gradient(randn({size}))});
    AdamW optimizer(named);
    optimizer.step();
    optimizer.step();
    return cat(optimizer.parameters()).to(kCPU);
  };
  const Tensor alone = run(1);
  EXPECT_TRUE((alone != 0).all().item<bool>());
  for (const int threads : {2, 3, 7}) EXPECT_TRUE(equal(run(threads), alone)) << threads;
}

TEST(Optimizer, ASteadyStepAllocatesNoTensor) {
  const nn::Conv2d layer(3, 4, 3);
  AdamW optimizer(layer.named_parameters());
  layer.forward(randn({2, 3, 5, 5})).sum().backward();
  optimizer.step();
  reset_peak_memory_stats(kCPU);
  optimizer.step();
  EXPECT_EQ(memory_stats(kCPU).peak_allocated_bytes, memory_stats(kCPU).allocated_bytes);
}

TEST(Optimizer, CenteredRmspropStaysFiniteUnderASteadyGradient) {
  const Tensor w = leaf_with_gradient(linspace(0.1, 3, 64));
  RMSprop optimizer({{"w", w}}, {.alpha = 0.7, .centered = true});
  for (int step = 0; step < 100; ++step) optimizer.step();
  EXPECT_TRUE(isfinite(w).all().item<bool>());
}

TEST(Optimizer, BadOptionsNameTheOptionAndTheValue) {
  const NamedTensors w = {{"w", leaf(ones({1}))}};
  EXPECT_ERROR(SGD(w, {.lr = -1}), "SGD: lr", "-1");
  EXPECT_ERROR(SGD(w, {.nesterov = true}), "nesterov needs a momentum");
  EXPECT_ERROR(Adam(w, {.betas = {0.9, 1}}), "Adam: betas[1] must be in [0, 1), got 1");
  EXPECT_ERROR(AdamW(w, {.weight_decay = std::nan("")}), "AdamW: weight_decay", "nan");
  EXPECT_ERROR(RMSprop(w, {.alpha = 2}), "RMSprop: alpha", "2");
  EXPECT_ERROR(Adagrad(w, {.lr_decay = -1}), "Adagrad: lr_decay", "-1");
}

TEST(Optimizer, ABadGroupStopsTheStepBeforeAnyUpdate) {
  const Tensor first = leaf_with_gradient(ones({1}));
  SGD optimizer({{"first", first}, {"second", leaf_with_gradient(ones({1}))}});
  optimizer.add_group("second").momentum = -1;
  EXPECT_ERROR(optimizer.step(), "SGD: momentum");
  EXPECT_CLOSE(first, zeros({1}));
}

TEST(Optimizer, RefusesWhatItCannotUpdate) {
  const Tensor w = leaf(ones({1}));
  EXPECT_ERROR(SGD(nn::ReLU().named_parameters()), "no parameters");
  EXPECT_ERROR(SGD({{"result", w * 2}}), "result must be a dense floating-point leaf");
  EXPECT_ERROR(SGD({{"w", w}, {"w", leaf(ones({1}))}}), "two parameters are named w");
}

}  // namespace
}  // namespace ramet::optim
