#include <ramet/core/runtime/bf16_weight_cache.h>

#include <cmath>

#include "optim/fixtures.h"

namespace ramet::optim {
namespace {

struct Descent {
  double lr = 1;

  void update(const Tensor& parameter, const Tensor& gradient, const RuleState&, double rate) const {
    parameter.sub_(gradient, rate);
  }
};

/// Like Adafactor it keeps one sum for each row, and besides a single number.
struct RowScaled {
  double lr = 0.1;
  double first_sum = 0.5;

  void check() const {
    if (first_sum < 0) throw Error("first_sum is negative");
  }
  std::vector<StateTensor> declare_state(const Tensor& parameter) const {
    return {{"rows", Dims{parameter.size(0), 1}, first_sum}, {"rates", Dims()}};
  }
  void update(const Tensor& parameter, const Tensor& gradient, const RuleState& state, double rate) const {
    const Tensor matrix = gradient.reshape({gradient.size(0), -1});
    state["rows"].add_(matrix.square().sum({1}, /*keepdim=*/true));
    state["rates"].add_(rate);
    parameter.sub_((matrix / state["rows"].sqrt()).reshape(parameter.sizes()), rate / state.step());
  }
};

/// It declares what it is given, and writes "a".
struct Named {
  double lr = 1;
  std::vector<StateTensor> declared = {};

  std::vector<StateTensor> declare_state(const Tensor&) const { return declared; }
  void update(const Tensor&, const Tensor&, const RuleState& state, double) const { state["a"].add_(1); }
};

struct WithoutRate {
  void update(const Tensor&, const Tensor&, const RuleState&, double) const {}
};
static_assert(UpdateRule<Descent> && !UpdateRule<WithoutRate>);

TEST(RuleOptimizer, FollowsGroupsAScheduleAndClippingAsPlainArithmeticDoes) {
  const Tensor a = leaf(zeros({1, 2}, kFloat64));
  const Tensor b = leaf(zeros({1}, kFloat64));
  RuleOptimizer<RowScaled> optimizer({{"a", a}, {"b", b}});
  optimizer.add_group("b") = {.lr = 0.3, .first_sum = 2};
  optimizer.set_max_grad_norm(20);

  double sum_a = 0.5, sum_b = 2, expected_a = 0, expected_b = 0;
  for (int step = 1; step <= 3; ++step) {
    a.set_grad(tensor({3.0, 4.0}, kFloat64).view({1, 2}) * step);
    b.set_grad(tensor({12.0}, kFloat64) * step);
    optimizer.step(linear_schedule(4), step - 1);

    const double scale = step * std::min(1.0, 20 / (13 * step + 1e-6));
    const double share = 1 - (step - 1) / 4.0;
    sum_a += 25 * scale * scale;
    sum_b += 144 * scale * scale;
    expected_a -= 0.1 * share / step * 3 * scale / std::sqrt(sum_a);
    expected_b -= 0.3 * share / step * 12 * scale / std::sqrt(sum_b);
  }
  EXPECT_NEAR(a[0][0].item<double>(), expected_a, 1e-14);
  EXPECT_NEAR(b.item<double>(), expected_b, 1e-14);
  EXPECT_EQ(b.grad().item<double>(), 36);
}

TEST(RuleOptimizer, ResumesExactlyWithStateOfOtherShapes) {
  const nn::Mixed unbroken;
  RuleOptimizer<RowScaled> optimizer(unbroken.named_parameters());
  train_step(unbroken, optimizer);

  const auto resumed = unbroken.clone();
  RuleOptimizer<RowScaled> fresh(resumed->named_parameters());
  fresh.load_state_dict(optimizer.state_dict());
  for (int step = 0; step < 2; ++step) {
    train_step(unbroken, optimizer);
    train_step(*resumed, fresh);
  }
  EXPECT_TRUE(nn::same_state(*resumed, unbroken));
  const NamedTensors state = fresh.state_dict();
  EXPECT_EQ(state[2].name, "gain.rates");
  EXPECT_CLOSE(state[2].tensor, full({}, 0.3));
}

TEST(RuleOptimizer, RefusesSavedStateThatItsRuleDoesNotDeclare) {
  RuleOptimizer<RowScaled> optimizer({{"w", leaf(zeros({2, 3}))}});
  EXPECT_INPUT_ERROR(
      optimizer.load_state_dict({{"w.step", full({}, 1)}, {"w.rows", zeros({2, 3})}, {"w.sum", zeros({2})}}),
      "w.rows has the shape [2, 3], but needs [2, 1]", "w.rates is missing", "w.sum is unexpected");
}

TEST(RuleOptimizer, PassesOverParametersThatAreFrozenOrHaveNoGradient) {
  const Tensor frozen = leaf_with_gradient(ones({2})).set_requires_grad(false);
  RuleOptimizer<RowScaled> optimizer(
      {{"frozen", frozen}, {"idle", leaf(zeros({2}))}, {"w", leaf_with_gradient(ones({2}))}});
  optimizer.step();
  EXPECT_CLOSE(frozen, zeros({2}));
  EXPECT_THAT(names_of(optimizer.state_dict()), ElementsAre("w.step", "w.rows", "w.rates"));
}

TEST(RuleOptimizer, AddsUpTheRowsOfASparseGradientBeforeClipping) {
  const Tensor table = leaf(zeros({3, 1}));
  table.set_grad(sparse_rows(tensor({2, 0, 2}), tensor({1.0, 3.0, 3.0}).view({3, 1}), 3));
  RuleOptimizer<Descent> optimizer({{"table", table}});
  optimizer.set_max_grad_norm(1);
  optimizer.step();
  EXPECT_CLOSE(table.view({3}), tensor({-0.6, 0.0, -0.8}));
}

TEST(RuleOptimizer, KeepsFloat32StateForSixteenBitsAndFollowsAParameterThatMoves) {
  const Tensor w = leaf_with_gradient(ones({2}, kBFloat16));
  RuleOptimizer<RowScaled> optimizer({{"w", w}}, {.lr = 1, .first_sum = 3});
  optimizer.step();
  EXPECT_CLOSE(w, full({2}, -0.5));
  EXPECT_EQ(optimizer.state_dict()[1].tensor.dtype(), kFloat32);

  optimizer.zero_grad();
  w.set_data(w.detach().to(Device("cpu:1"), kFloat64));
  w.set_grad(ones_like(w));
  optimizer.step();
  EXPECT_EQ(optimizer.state_dict()[1].tensor.options(), w.options());
  EXPECT_CLOSE(optimizer.state_dict()[1].tensor, full({2, 1}, 5));
}

TEST(RuleOptimizer, StepsOnMeta) {
  RuleOptimizer<RowScaled> optimizer({{"w", leaf_with_gradient(ones({4, 3}, kMeta))}});
  optimizer.set_max_grad_norm(1);
  optimizer.step();
  EXPECT_TRUE(optimizer.state_dict()[1].tensor.is_meta());
  EXPECT_EQ(optimizer.state_dict()[1].tensor.sizes(), Dims({4, 1}));
}

TEST(RuleOptimizer, TheBf16WeightCacheNoticesEvenAWriteThroughAPointer) {
  struct Overwrite {
    double lr = 1;
    void update(const Tensor& parameter, const Tensor&, const RuleState&, double) const {
      *parameter.data_ptr<float>() = 7;
    }
  };
  const Tensor weight = leaf_with_gradient(ones({1}));
  Bf16WeightCache copies({weight});
  const Bf16WeightCache::Guard guard(copies);
  EXPECT_EQ(Bf16WeightCache::convert(weight, kBFloat16).item<double>(), 0);
  RuleOptimizer<Overwrite>({{"weight", weight}}).step();
  EXPECT_EQ(Bf16WeightCache::convert(weight, kBFloat16).item<double>(), 7);
}

TEST(RuleOptimizer, ABadOptionStopsTheStepBeforeAnyUpdate) {
  const Tensor a = leaf_with_gradient(ones({2}));
  EXPECT_ERROR(RuleOptimizer<RowScaled>({{"a", a}}, {.first_sum = -1}), "first_sum is negative");
  RuleOptimizer<RowScaled> optimizer({{"a", a}, {"b", leaf_with_gradient(ones({2}))}});
  optimizer.add_group("b").first_sum = -1;
  EXPECT_ERROR(optimizer.step(), "first_sum is negative");
  EXPECT_CLOSE(a, zeros({2}));
}

TEST(RuleOptimizer, MistakesInARuleNameTheParameter) {
  RuleOptimizer<Named> optimizer({{"w", leaf_with_gradient(ones({2}))}});
  const auto step_with = [&](std::vector<StateTensor> declared) {
    optimizer.options().declared = std::move(declared);
    optimizer.step();
  };
  EXPECT_ERROR(step_with({{"b"}}), R"(w: there is no state "a")", R"(["b"])");
  EXPECT_ERROR(step_with({{"a"}, {"a"}}), "w: each state needs a name of its own");
  EXPECT_ERROR(step_with({{"step"}}), R"(one has "step")");
  step_with({{"a"}});
  EXPECT_ERROR(step_with({{"a", Dims{3}}}), "w.a should now be [3], but is [2]");
}

}  // namespace
}  // namespace ramet::optim
