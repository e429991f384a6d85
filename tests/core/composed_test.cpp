// What the op table cannot reach: singular points, dtypes and refusals. The expected values are PyTorch's,
// unless a test says otherwise.

#include <ramet/core/observer.h>

#include <cmath>

#include "support/assertions.h"

namespace ramet::testing {
namespace {

Tensor leaf64(const detail::NestedList& values) { return tensor(values, kFloat64).set_requires_grad(); }

/// The gradient of the sum of `result`.
Tensor derivative_at(const Tensor& result, const Tensor& leaf) {
  leaf.set_grad({});
  result.sum().backward();
  return leaf.grad();
}

TEST(Composed, NormsHaveGradientsAtZero) {
  const Tensor x = leaf64({{0, 0}, {0, -2}});
  for (const double p : {0.5, 1.0, 1.5, 2.0, 3.0, HUGE_VAL}) {
    EXPECT_CLOSE(x.norm(p, 1), tensor({0, 2})) << p;
    EXPECT_CLOSE(derivative_at(x.norm(p, 1), x), tensor({{0, 0}, {0, -1}})) << p;
  }
  for (const double p : {-1.0, -2.0, -HUGE_VAL}) {
    EXPECT_CLOSE(x.norm(p, 1), zeros({2})) << p;
    EXPECT_CLOSE(derivative_at(x.norm(p, 1), x), zeros({2, 2})) << p;
  }
  EXPECT_CLOSE(derivative_at(normalize(x), x), tensor({{1e12, 1e12}, {0.5, 0}}));
  EXPECT_CLOSE(derivative_at(cosine_similarity(x, tensor({3.0, 4.0}, kFloat64)), x),
               tensor({{6e7, 8e7}, {0.3, 0}}));
  EXPECT_CLOSE(normalize(zeros({1, 2}, kFloat16)), zeros({1, 2}));
}

TEST(Composed, ActivationsAtZeroAndFarFromIt) {
  const Tensor x = leaf64({0, 1e4, -1e4, HUGE_VAL, -HUGE_VAL});
  EXPECT_CLOSE(elu(x, 2), tensor({0.0, 1e4, -2.0, HUGE_VAL, -2.0}));
  EXPECT_CLOSE(derivative_at(elu(x, 2), x), tensor({2, 1, 0, 1, 0}));
  const Tensor weight = leaf64({0.25});
  EXPECT_CLOSE(derivative_at(prelu(x, weight), x), tensor({0.25, 1, 0.25, 1, 0.25}));
  EXPECT_CLOSE(derivative_at(prelu(x.slice(0, 0, 4), weight), weight), tensor({-1e4}));
  EXPECT_TRUE(elu(tensor(NAN)).isnan().item<bool>());
  EXPECT_TRUE(prelu(tensor(NAN), weight).isnan().item<bool>());
  EXPECT_EQ(prelu(ones({2, 3}, kBFloat16), ones({3})).dtype(), kBFloat16);
}

TEST(Composed, InfinitiesBecomeTheLargestValuesOfTheirDtype) {
  for (const auto& [dtype, largest] : {std::pair{kFloat16, 65504.0},
                                       {kBFloat16, 3.3895313892515355e38},
                                       {kFloat32, 3.4028234663852886e38},
                                       {kFloat64, 1.7976931348623157e308}}) {
    EXPECT_EQ(nan_to_num(tensor({NAN, HUGE_VAL, -HUGE_VAL, 2}, dtype)).to_vector<double>(),
              (std::vector<double>{0, largest, -largest, 2}));
  }
  EXPECT_EQ(nan_to_num(tensor(NAN), HUGE_VAL).item<double>(), HUGE_VAL);
}

TEST(Composed, NllLossReadsOnlyTheTargetsThatCount) {
  const Tensor x = leaf64({{-HUGE_VAL, -1}, {-HUGE_VAL, -HUGE_VAL}});
  const NllLossOptions weighted{.weight = tensor({2.0, 3.0})};
  EXPECT_CLOSE(nll_loss(x, tensor({1, -100}), weighted), tensor(1));
  EXPECT_CLOSE(derivative_at(nll_loss(x, tensor({1, -100}), weighted), x), tensor({{0, -1}, {0, 0}}));
  // A mean over nothing is 0, as for every loss here.
  EXPECT_CLOSE(nll_loss(x, tensor({-100, -100})), tensor(0));
  EXPECT_CLOSE(derivative_at(nll_loss(x, tensor({-100, -100})), x), zeros({2, 2}));
}

/// By the convention that 0 log 0 is 0. PyTorch gives NaN where both probabilities are zero.
TEST(Composed, KlDivSkipsOutcomesThatNeverHappen) {
  const Tensor x = leaf64({-1, -HUGE_VAL, -1});
  for (const bool log_target : {false, true}) {
    const Tensor target = log_target ? leaf64({-HUGE_VAL, -HUGE_VAL, 0}) : leaf64({0, 0, 1});
    const Tensor losses = kl_div(x, target, {KlReduction::None, log_target});
    EXPECT_CLOSE(losses, tensor({0, 0, 1}));
    EXPECT_CLOSE(derivative_at(losses, x), tensor({0, 0, -1}));
    EXPECT_CLOSE(target.grad(), tensor({0, 0, 2}));
  }
  EXPECT_CLOSE(kl_div(zeros({0, 3}), zeros({0, 3}), {KlReduction::BatchMean}), tensor(0));
}

TEST(Composed, BinaryCrossEntropyStaysFiniteAtCertainty) {
  const Tensor x = tensor({0.0, 0.0, 1.0, 1.0, 1e-30}).set_requires_grad();
  const Tensor losses = binary_cross_entropy(x, tensor({0, 1, 0, 1, 1}), Reduction::None);
  EXPECT_CLOSE(losses, tensor({0, 100, 100, 0, 69.0775528}));
  EXPECT_CLOSE(derivative_at(losses, x), tensor({0, -1e12, 1e12, 0, -1e12}));
}

TEST(Composed, ErrorsCarryTheOpsOwnName) {
  const Tensor x = ones({2, 3});
  const Tensor whole = ones({2, 3}, kInt64);
  EXPECT_ERROR(mm(x, x), "mm: ", "[2, 3] and [2, 3]");
  EXPECT_ERROR(mm(x, whole.t()), "mm: ", "floating");
  EXPECT_ERROR(mm(x, x.t().to("cpu:1")), "mm: ", "different devices");
  EXPECT_ERROR(bmm(ones({1, 2, 2}), ones({3, 2, 2})), "bmm: ", "[1, 2, 2] and [3, 2, 2]");
  EXPECT_ERROR(dot(x, x), "dot: ", "vectors");
  EXPECT_ERROR(dot(x[0], whole[0]), "dot: ", "float32 and int64");
  EXPECT_ERROR(whole.norm(), "norm: ", "floating");
  EXPECT_ERROR(x.norm(3, 2), "norm: dimension 2");
  EXPECT_ERROR(ones({0}).norm(HUGE_VAL), "norm: ", "needs elements");
  EXPECT_ERROR(normalize(x[0]), "normalize: dimension 1");
  EXPECT_ERROR(normalize(whole), "normalize: ", "floating");
  EXPECT_ERROR(cosine_similarity(x, x.t()), "cosine_similarity: ", "broadcast");
  EXPECT_ERROR(elu(whole), "elu: ", "floating");
  EXPECT_ERROR(glu(x), "glu: ", "[2, 3]", "halved");
  EXPECT_ERROR(prelu(x, ones({2})), "prelu: ", "3 channels");
  EXPECT_ERROR((x > 0) & whole, "operator&: ", "int64");
  EXPECT_ERROR(~x, "operator~: ", "float32");
  EXPECT_ERROR(meshgrid({x}), "meshgrid: ", "[2, 3]");
  EXPECT_ERROR(meshgrid({x[0], whole[0]}), "meshgrid: ", "one dtype");
  EXPECT_ERROR(meshgrid({x[0]}, "ji"), "meshgrid: ", "\"ji\"");
  EXPECT_ERROR(nll_loss(x, tensor({0, 3})), "nll_loss: target 3 (at position 1)");
  EXPECT_ERROR(nll_loss(x, tensor({0.0, 1.0})), "nll_loss: ", "integer");
  EXPECT_ERROR(nll_loss(x, whole), "nll_loss: ", "sizes [2]");
  EXPECT_ERROR(nll_loss(x, tensor({0, 1}), {.weight = ones({2})}), "nll_loss: ", "3 classes");
  EXPECT_ERROR(kl_div(x, x[0]), "kl_div: ", "[3]");
  EXPECT_ERROR(smooth_l1_loss(x, x, Reduction::Mean, -1), "smooth_l1_loss: beta");
  EXPECT_ERROR(binary_cross_entropy(x * 2, x), "binary_cross_entropy: an input", "with_logits");
  EXPECT_ERROR(binary_cross_entropy(x * NAN, x), "binary_cross_entropy: an input");
  EXPECT_ERROR(binary_cross_entropy(x, -x), "binary_cross_entropy: a target");
}

TEST(Einsum, NamesThePlaceOfAMistake) {
  const Tensor x = ones({2, 3});
  EXPECT_INPUT_ERROR(einsum("i1", {x}), "einsum: '1' at position 1 of \"i1\"", "letter");
  EXPECT_INPUT_ERROR(einsum("ij-i", {x}), "position 2", "->");
  EXPECT_INPUT_ERROR(einsum("ij->i->j", {x}), "position 5", "second ->");
  EXPECT_INPUT_ERROR(einsum("i..", {x}), "position 1", "start of ...");
  EXPECT_INPUT_ERROR(einsum("...i...", {x}), "position 4", "second ellipsis");
  EXPECT_INPUT_ERROR(einsum("ij->ii", {x}), "position 5", "twice");
  EXPECT_INPUT_ERROR(einsum("ij->k", {x}), "'k'", "no operand");
  EXPECT_INPUT_ERROR(einsum("ij->i,j", {x}), "position 5");
  EXPECT_INPUT_ERROR(einsum("abcdefghijklm", {x}), "position 12", "more dimensions");
  const Tensor deep = ones(Dims::filled(7, 1));
  EXPECT_INPUT_ERROR(einsum("abcdefg,hijklmn", {deep, deep}), "einsum: ", "14 dimensions");
  EXPECT_ERROR(einsum("ij,jk", {x}), "einsum: ", "2 operands, but there are 1");
  EXPECT_ERROR(einsum("", {}), "einsum: ", "there are 0");
  EXPECT_ERROR(einsum("ij,ijk", {x, x}), "operand 1 has sizes [2, 3]", "3 subscripts");
  EXPECT_ERROR(einsum("ij,jk", {x, x}), "'j' has size 3 in operand 0, but 2 in operand 1");
  EXPECT_ERROR(einsum("...,...", {x, x.t()}), "dimension -2 of the ellipsis");
  EXPECT_ERROR(einsum("ii", {x}), "'i' has the sizes 2 and 3 in operand 0");
  EXPECT_ERROR(einsum("ij,ij", {x, {}}), "operand 1 is undefined");
  EXPECT_ERROR(einsum("ij,kj", {x, x.to(kFloat64)}), "einsum: ", "one dtype");
}

TEST(Einsum, MakesNothingLargerThanItsOperandsAndResult) {
  struct Largest final : OpObserver {
    void after(const OpCall& /*call*/, std::span<const Tensor> outputs) override {
      for (const Tensor& output : outputs) elements = std::max(elements, output.numel());
    }
    int64_t elements = 0;
  } largest;
  const Tensor x = empty({8, 1000, 1000}, kMeta);
  const OpObserverGuard observing(largest);
  for (const char* equation : {"bij,bjk->bik", "bij,bkj->b", "bij,bij->bi", "aij,bkl->", "bij,cij->bc"})
    einsum(equation, {x, x});
  einsum("bij,bjk->bik", {x, x.narrow(0, 0, 1)});
  EXPECT_EQ(largest.elements, x.numel());
}

void expect_holds(const Tensor& made, const Dims& sizes, DType dtype, const std::vector<double>& values) {
  EXPECT_EQ(made.sizes(), sizes);
  EXPECT_EQ(made.dtype(), dtype);
  EXPECT_EQ(made.to_vector<double>(), values);
}

TEST(NestedLists, GiveTheirShapeAndTheirKindOfNumber) {
  expect_holds(tensor(3), {}, kInt64, {3});
  expect_holds(tensor(true), {}, kBool, {1});
  expect_holds(tensor(0.1, kFloat64), {}, kFloat64, {0.1});
  expect_holds(tensor({1, 2.5}), {2}, kFloat32, {1, 2.5});
  expect_holds(tensor({{1, 2}}), {1, 2}, kInt64, {1, 2});
  expect_holds(tensor({{1}, {2}}), {2, 1}, kInt64, {1, 2});
  expect_holds(tensor({{{true, 2}}, {{3, 4}}}), {2, 1, 2}, kInt64, {1, 2, 3, 4});
  expect_holds(tensor({{}, {}}), {2, 0}, kFloat32, {});
  expect_holds(tensor(std::vector<std::vector<float>>{{1, 2}, {3, 4}}), {2, 2}, kFloat32, {1, 2, 3, 4});
  EXPECT_EQ(tensor({{INT64_MAX}}).item<int64_t>(), INT64_MAX);
  EXPECT_TRUE(tensor(1.0, TensorOptions().requires_grad(true)).requires_grad());
  EXPECT_ERROR(tensor({{1, 2}, {3}}), "ragged", "entry [1] is a list of 1, but entry [0] is a list of 2");
  EXPECT_ERROR(tensor({{1, {2, 3}}}), "entry [0, 1] is a list of 2, but entry [0, 0] is a number");
  EXPECT_ERROR(tensor({{1, 300}}, kUInt8), "300 does not fit in uint8");
}

TEST(NestedLists, LeaveFlatSpellingsTheirMeaning) {
  expect_holds(tensor({1.0}), {1}, kFloat32, {1});
  expect_holds(tensor({true}), {1}, kBool, {1});
  expect_holds(tensor<float>({1, 2}), {2}, kFloat32, {1, 2});
  expect_holds(tensor<int64_t>({}), {0}, kInt64, {});
  expect_holds(tensor(std::vector<int>{}), {0}, kInt64, {});
  expect_holds(tensor(std::vector<bool>{true, false}), {2}, kBool, {1, 0});
}

}  // namespace
}  // namespace ramet::testing
