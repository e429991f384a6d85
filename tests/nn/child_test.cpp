#include "nn/models.h"

namespace ramet::nn {
namespace {

TEST(Parameter, KeepsALeafAndDetachesAResult) {
  const Tensor leaf = ones({2});
  const Parameter kept(leaf);
  EXPECT_TRUE(kept.is_same(leaf));
  EXPECT_TRUE(kept.requires_grad());

  const Parameter detached(kept * 2);
  EXPECT_TRUE(detached.is_leaf() && detached.requires_grad());
  EXPECT_FALSE(Buffer(kept).requires_grad());
  EXPECT_TRUE(kept.requires_grad());
  EXPECT_FALSE(Parameter(Tensor()).defined());
}

TEST(Parameter, TyingKeepsItFrozen) {
  const Parameter frozen(ones({2}), /*requires_grad=*/false);
  Parameter other(zeros({2}));
  other = frozen;
  EXPECT_TRUE(other.is_same(frozen));
  EXPECT_FALSE(other.requires_grad());
}

TEST(Child, IsMadeFromArgumentsAValueOrAPointer) {
  const Child<Linear> from_arguments{3, 2};
  EXPECT_EQ(from_arguments->weight.sizes(), Dims({2, 3}));
  const Child<Linear> from_value{Linear(3, 2, {.bias = false})};
  EXPECT_FALSE(from_value->bias.defined());
  const auto pointer = std::make_shared<Linear>(3, 2);
  EXPECT_EQ(Child<Linear>(pointer).ptr(), pointer);
  EXPECT_EQ(Child<Module>(from_value).get(), from_value.get());
  EXPECT_TRUE(Child<ReLU>());
}

TEST(Child, OfAContainerSharesItsOwnKindAndWrapsOthers) {
  Child<Sequential> layers{ReLU()};
  Child<Sequential> shared{layers};
  EXPECT_EQ(shared.get(), layers.get());
  layers->push_back(Tanh());
  EXPECT_EQ(shared->size(), 2U);

  shared = Child<Sequential>{Child<ReLU>()};
  EXPECT_EQ((*shared)[0]->name(), "ReLU");
}

TEST(Child, UsingAnAbsentOneIsAnError) {
  const Child<Linear> absent{nullptr};
  EXPECT_FALSE(absent);
  EXPECT_ERROR(absent(ones({1, 2})), "Child<ramet::nn::Linear> is absent");
  EXPECT_ERROR(absent->eval(), "is absent");
}

struct TwoInputs : Cloneable<TwoInputs> {
  std::pair<Tensor, int> forward(const Tensor& a, const Tensor& b, int& calls) const {
    return {a - b, ++calls};
  }
};

TEST(Child, PassesAnyArgumentsOn) {
  const ModuleList<TwoInputs> list{TwoInputs()};
  int calls = 0;
  EXPECT_CLOSE(list[0](ones({1}), full({1}, 3.0), calls).first, tensor({-2.0}));
  EXPECT_EQ(calls, 1);
  EXPECT_ERROR(list[1], "index 1", "1 modules");
}

struct AddsOne : Cloneable<AddsOne> {
  auto forward(const Tensor& input) { return input + 1; }
};

TEST(Sequential, TakesAnyModuleOfOneTensor) {
  Sequential layers(AddsOne(), std::make_shared<ReLU>(), nullptr);
  const std::shared_ptr<Module> untyped = AddsOne().clone();
  layers.push_back(untyped);
  EXPECT_CLOSE(layers.forward(tensor({-5.0, 2.0})), tensor({1.0, 4.0}));
  EXPECT_CLOSE(Sequential().forward(tensor({2.0})), tensor({2.0}));

  layers.push_back(TwoInputs());
  EXPECT_ERROR(layers.forward(ones({1})), "TwoInputs", "no forward that maps one tensor to one tensor");
}

TEST(Residual, AddsTheInputOrTheShortcut) {
  const Tensor x = tensor({-1.0, 2.0});
  EXPECT_CLOSE(Residual(ReLU()).forward(x), tensor({-1.0, 4.0}));
  EXPECT_CLOSE(Residual(ReLU(), AddsOne()).forward(x), tensor({0.0, 5.0}));
  EXPECT_THAT(names_of(Residual(Sequential(Linear(2, 3)), Linear(2, 3, {.bias = false})).state_dict()),
              ElementsAre("layers.0.weight", "layers.0.bias", "shortcut.weight"));
}

TEST(Residual, RefusesToBroadcast) {
  EXPECT_ERROR(Residual(Linear(3, 1)).forward(ones({2, 3})), "Residual", "[2, 1]", "no shortcut", "[2, 3]");
  EXPECT_ERROR(Residual{nullptr}, "must not be absent");
}

Tensor masked(Module& model, const Tensor& input, uint64_t step, int64_t first_sample = 0) {
  const RandomSites sites = random_sites(model);
  const KeyedRandomGuard keyed(
      {.seed = 1, .step = step, .first_sample = first_sample, .samples = input.size(0), .sites = &sites});
  return model(input);
}

TEST(RandomSites, ReplicasDrawTheMasksOfOneDevice) {
  Sequential model(Dropout(0.3), Residual(Dropout()));
  const Tensor whole = masked(model, ones({4, 64}), 7);
  const Tensor part = masked(*model.clone(Device("cpu:1")), ones({2, 64}, Device("cpu:1")), 7, 2).to(kCPU);
  EXPECT_TRUE(equal(part, whole.slice(0, 2)));
  EXPECT_FALSE(equal(part, whole.slice(0, 0, 2)));
  EXPECT_FALSE(equal(masked(model, ones({4, 64}), 8), whole));
}

struct TwoDropouts : Cloneable<TwoDropouts> {
  Child<Dropout> first;
  Child<Dropout> second;
  bool uses_first = true;

  void fields(Visitor& v) override {
    v("first", first);
    v("second", second);
  }
  Tensor forward(const Tensor& x) const { return stack({uses_first ? first(x) : x, second(x), second(x)}); }
};

TEST(RandomSites, ADrawDependsOnItsPathAndCallOnly) {
  TwoDropouts model;
  const Tensor all = masked(model, ones({2, 64}), 0);
  EXPECT_FALSE(equal(all[0], all[1]));
  EXPECT_FALSE(equal(all[1], all[2]));
  model.uses_first = false;
  EXPECT_TRUE(equal(masked(model, ones({2, 64}), 0).slice(0, 1), all.slice(0, 1)));
}

}  // namespace
}  // namespace ramet::nn
