#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/bf16_weight_cache.h>
#include <ramet/core/runtime/warning.h>

#include "nn/models.h"

namespace ramet::nn {
namespace {

/// Non-leaves, as after an inner step of meta-learning.
NamedTensors doubled_parameters(const Module& module) {
  NamedTensors doubled = module.named_parameters();
  for (NamedTensor& entry : doubled) entry.tensor = 2 * entry.tensor;
  return doubled;
}

/// Compares with a clone into which the replacements were loaded.
void expect_like_loaded_clone(Module& module, const Tensor& input) {
  const NamedTensors own = module.named_parameters();
  const NamedTensors doubled = doubled_parameters(module);
  const std::shared_ptr<Module> loaded = module.clone();
  loaded->load_state_dict(doubled, {.strict = false});

  const Tensor expected = (*loaded)(input);
  const Tensor actual = functional_call(module, doubled, input);
  EXPECT_CLOSE(actual, expected, 1e-5);
  expected.square().mean().backward();
  actual.square().mean().backward();
  for (size_t i = 0; i < own.size(); ++i) {
    EXPECT_TRUE(module.parameters()[i].is_same(own[i].tensor));
    EXPECT_CLOSE(own[i].tensor.grad(), 2 * loaded->parameters()[i].grad(), 1e-4) << own[i].name;
  }
}

TEST(FunctionalCall, KeepsTiesAndSharedModulesAndPassesGradientsOn) {
  Mixed model;
  expect_like_loaded_clone(model, some_ids(default_device()));
}

TEST(FunctionalCall, NoCheckpointRecomputesFromTheModulesOwnTensors) {
  struct ByHand : Cloneable<ByHand> {
    Linear layer{3, 3};
    void fields(Visitor& v) override { v("layer", layer); }
    Tensor forward(const Tensor& input) const {
      return checkpoint([this](const Tensor& x) { return tanh(layer.forward(x)); }, input);
    }
  };
  const WarningCollector warnings;
  Sequential model(Linear(4, 3), Checkpointed(Sequential(Linear(3, 3), Tanh())), ByHand());
  expect_like_loaded_clone(model, randn({5, 4}));
  EXPECT_THAT(warnings.messages(), ElementsAre(::testing::HasSubstr("saves no memory")));

  const Tensor earlier = model(randn({5, 4})).sum();
  model.push_back([&](const Tensor& x) {
    earlier.backward();
    return x;
  });
  EXPECT_ERROR(functional_call(model, doubled_parameters(model), randn({5, 4})), "outside a functional_call");
}

TEST(FunctionalCall, UsesNoBfloat16CopyOfTheModulesWeight) {
  const Child<Linear> layer(Linear(8, 8, {.bias = false}));
  Bf16WeightCache copies(layer->parameters());
  const Bf16WeightCache::Guard use(copies);
  const AutocastGuard autocast;
  const Tensor input = randn({3, 8});
  const Tensor before = layer(input);
  EXPECT_CLOSE(functional_call(layer, doubled_parameters(*layer), input), 2 * before, 0);
  EXPECT_CLOSE(layer(input), before, 0);
}

TEST(FunctionalCall, UpdatesAReplacedBufferAndNotTheModules) {
  BatchNorm norm(2, {.momentum = 1});
  const Tensor mean = zeros({2});
  const Tensor input = randn({6, 2});
  functional_call(norm, {{"running_mean", mean}}, input);
  EXPECT_CLOSE(mean, input.mean(0), 1e-6);
  EXPECT_CLOSE(norm.running_mean, zeros({2}), 0);
}

TEST(FunctionalCall, TakesAnyArgumentsAndNestsAndSwaps) {
  struct Pair : Cloneable<Pair> {
    Parameter a{full({1}, 1.0)};
    Parameter b{full({1}, 10.0)};
    void fields(Visitor& v) override {
      v("a", a);
      v("b", b);
    }
    Tensor forward(int depth) {
      const Tensor inner = depth > 0 ? functional_call(*this, {{"a", 3 * a}}, depth - 1) : zeros({1});
      return inner + a - b;
    }
  } pair;
  EXPECT_EQ(functional_call(pair, {{"a", pair.b}, {"b", pair.a}}, 1).item<double>(), (30 - 1) + (10 - 1));
  EXPECT_EQ(pair.forward(0).item<double>(), 1 - 10);
}

TEST(FunctionalCall, ErrorsLeaveTheModuleAsItWas) {
  Mixed model;
  const std::vector<Tensor> before = model.parameters();
  const Tensor ids = some_ids(default_device());
  const NamedTensor gain{"gain", zeros({4})};
  EXPECT_ERROR(functional_call(model, {gain, {"hiden.weight", ones({4, 4})}}, ids), "Mixed", "hiden.weight");
  EXPECT_ERROR(functional_call(model, {gain, {"table", ones({4})}}, ids), "no parameter or buffer \"table\"");
  EXPECT_ERROR(functional_call(model, {gain, {"hidden.weight", ones({4})}}, ids), "[4, 4]", "has [4]");
  EXPECT_ERROR(functional_call(model, {{"gain", Tensor()}}, ids), "\"gain\" is undefined");
  EXPECT_ERROR(functional_call(model, {{"embed.weight", ones({6, 4})}, {"head.weight", ones({6, 4})}}, ids),
               "embed.weight", "head.weight", "one tensor");
  EXPECT_ERROR(functional_call(model, doubled_parameters(model), ones({2})), "embedding");
  for (size_t i = 0; i < before.size(); ++i) EXPECT_TRUE(model.parameters()[i].is_same(before[i]));
}

TEST(FunctionalCall, RefusesWhatWouldNotFollowAReplacement) {
  const Child<Linear> first{3, 3};
  const Child<Linear> second{3, 3};
  second->weight = first->weight.detach().t();
  Sequential transposed(first, second);
  EXPECT_ERROR(functional_call(transposed, {{"0.weight", ones({3, 3})}}, ones({3})), "1.weight", "view of");
  const NamedTensors both{{"0.weight", zeros({3, 3})}, {"1.weight", zeros({3, 3})}};
  EXPECT_CLOSE(functional_call(transposed, both, ones({3})), second->bias, 0);

  Sequential captured(first, [bias = first->bias](const Tensor& x) { return x + bias; });
  EXPECT_ERROR(functional_call(captured, {{"0.bias", ones({3})}}, ones({3})), "\"1\" captures \"0.bias\"");
}

TEST(Functional, LambdasAndFunctionsRunInASequentialAndClone) {
  const Child<Linear> layer{4, 6};
  const double factor = 1.5;
  Sequential model(layer, relu,
                   [factor, shape = Dims{-1, 2}](const Tensor& x) { return (x * factor).view(shape); });
  model.push_back(Functional(tanh));
  model.push_back([](const auto& x) { return -x; });
  model.push_back(&sigmoid);
  const Tensor input = randn({5, 4});
  const Tensor expected = sigmoid(-tanh(relu(layer(input)) * 1.5)).view({15, 2});
  EXPECT_CLOSE(model(input), expected, 1e-6);
  EXPECT_CLOSE((*model.clone())(input), expected, 1e-6);
  EXPECT_THAT(names_of(model.state_dict()), ElementsAre("0.weight", "0.bias"));
  EXPECT_CLOSE(Sequential(relu)(input), relu(input), 0);
}

TEST(Functional, CloneRefusesCapturesThatItWouldShare) {
  const Child<Linear> layer{2, 2};
  const Tensor scale = ones({2});
  const auto expect_refusal = [&](const auto& function) {
    Sequential model(layer, function);
    EXPECT_EQ(model(scale).sizes(), Dims{2});
    EXPECT_EQ(model.state_dict().size(), 2U);
    EXPECT_ERROR(model.clone(), "Sequential", "function \"1\"", "write it as a module");
  };
  expect_refusal([scale](const Tensor& x) { return x * scale; });
  expect_refusal([&scale](const Tensor& x) { return x * scale; });
  expect_refusal([layer](const Tensor& x) { return layer(x); });
  expect_refusal([&layer](const Tensor& x) { return layer(x); });
  expect_refusal([raw = layer.get(), one = 1.0](const Tensor& x) { return raw->forward(x) * one; });
  expect_refusal([shared = layer.ptr()](const Tensor& x) { return shared->forward(x); });
  expect_refusal(std::function<Tensor(const Tensor&)>([&](const Tensor& x) { return layer(x); }));

  struct Owner : Cloneable<Owner> {
    Parameter gain{ones({2})};
    Functional apply{[this](const Tensor& x) { return x * gain; }};
    void fields(Visitor& v) override {
      v("gain", gain);
      v("apply", apply);
    }
  };
  EXPECT_ERROR(Owner().clone(), "Owner", "function \"apply\"");
}

TEST(Functional, ListsAreStillCopiedThroughAConversion) {
  Sequential source(ReLU{}, Tanh{});
  EXPECT_EQ(Sequential(std::ref(source)).size(), 2U);
  source.push_back(nullptr);
  EXPECT_EQ(Sequential(source).size(), 3U);
}

}  // namespace
}  // namespace ramet::nn
