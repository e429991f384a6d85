#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/autograd/function.h>
#include <ramet/core/autograd/grad.h>
#include <ramet/core/compressed.h>
#include <ramet/core/memory.h>
#include <ramet/core/op.h>
#include <ramet/core/ops/batch_norm.h>
#include <ramet/core/ops/feed_forward.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/core/packed_samples.h>
#include <ramet/core/random.h>
#include <ramet/core/runtime/warning.h>

#include "support/assertions.h"

namespace ramet {
namespace {

using autograd::grad;

Tensor variable(const std::vector<double>& values) { return tensor(values, kFloat64).set_requires_grad(); }
Tensor random_variable(const Dims& sizes) { return randn(sizes, kFloat64).set_requires_grad(); }
Tensor slope_of(const Tensor& y, const Tensor& x) { return grad({y.sum()}, {x}, {.create_graph = true})[0]; }

/// The gradients of a penalty on the slope of `y` in the first of `inputs`.
Tensor penalty_gradients(const Tensor& y, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> gradients = grad({slope_of(y.sin(), inputs[0]).square().sum()}, inputs);
  for (Tensor& gradient : gradients) gradient = gradient.flatten();
  return cat(gradients);
}

TEST(Grad, ReturnsGradientsAndTouchesNoOtherState) {
  const Tensor x = variable({1, 2});
  const Tensor w = variable({3, 5});
  const Tensor other = variable({7, 7});
  other.register_hook([](const Tensor&) -> Tensor { throw Error("nobody asked for this gradient"); });
  const Tensor hidden = x * w;
  hidden.retain_grad();
  const std::vector<Tensor> g = grad({(hidden * other).sum(), x.square()}, {x, hidden, w, x},
                                     {.grad_outputs = {Tensor(), tensor({1.0, 10.0})}});
  EXPECT_CLOSE(g[0], tensor({7 * 3 + 2, 7 * 5 + 40}));
  EXPECT_CLOSE(g[1], tensor({7, 7}));
  EXPECT_CLOSE(g[2], tensor({7, 14}));
  EXPECT_TRUE(g[3].equal(g[0]) && !g[3].is_alias_of(g[0]));
  for (const Tensor& untouched : {x, w, other, hidden}) EXPECT_FALSE(untouched.grad().defined());
}

TEST(Grad, RunsTheHooksOfItsInputsAndLeavesTheGraphBelowThemAlone) {
  const Tensor x = variable({1, 2});
  const Tensor hidden = x.exp();
  for (const Tensor& hooked : {x, hidden}) hooked.register_hook([](const Tensor& g) { return g * 2; });
  EXPECT_CLOSE(grad({hidden.square().sum()}, {hidden})[0], 4 * hidden);
  EXPECT_CLOSE(grad({hidden.sum()}, {x})[0], 4 * hidden);
  EXPECT_ERROR(grad({hidden.sum()}, {x}), "exp", "retain_graph");
}

TEST(Grad, AResultHasItsInputsLayoutAndMemoryOfItsOwn) {
  const Tensor images = randn({2, 3, 4, 4}).set_requires_grad();
  for (const bool create_graph : {false, true}) {
    const Tensor y = conv2d(images, randn({2, 3, 3, 3}).set_requires_grad()).sum();
    EXPECT_TRUE(grad({y}, {images}, {.create_graph = create_graph})[0].is_contiguous());
    const Tensor given = ones_like(images).set_requires_grad();
    EXPECT_FALSE(
        grad({images}, {images}, {.grad_outputs = {given}, .create_graph = create_graph})[0].is_alias_of(
            given));
  }
}

TEST(Grad, NamesWhatIsWrongWithItsArguments) {
  const Tensor x = variable({1, 2});
  const std::vector<Tensor> halves = x.chunk(2);
  EXPECT_ERROR(grad({halves[0]}, {x, halves[1]}), "input 1", "allow_unused");
  EXPECT_FALSE(grad({halves[0]}, {x, variable({1})}, {.allow_unused = true})[1].defined());
  EXPECT_ERROR(grad({x.sum()}, {x, ones(2)}), "input 1", "set_requires_grad");
  EXPECT_ERROR(grad({x * 2}, {x}), "grad", "needs a gradient");
  EXPECT_ERROR(grad({x}, {x}, {.grad_outputs = {ones(3)}}), "[3]", "[2]");
  EXPECT_ERROR(grad({x}, {x}, {.grad_outputs = {x, x}}), "2 grad_outputs for 1");
  EXPECT_ERROR(grad({ones(1)}, {x}), "does not require");
  EXPECT_ERROR(grad({x.sum()}, {}), "at least one");
}

TEST(Grad, ComputesNoGradientOfOtherWeights) {
  const Tensor x = randn({1, 512}).set_requires_grad();
  const Tensor weight = randn({512, 512}).set_requires_grad();
  const Tensor y = linear(x, weight).sum();
  reset_peak_memory_stats(x.device());
  const int64_t before = memory_stats(x.device()).allocated_bytes;
  EXPECT_CLOSE(grad({y}, {x})[0], weight.sum(0, /*keepdim=*/true), 1e-4);
  EXPECT_LT(memory_stats(x.device()).peak_allocated_bytes - before, weight.nbytes());
}

TEST(Grad, EachInputOfAFusedOpCanBeAskedForAlone) {
  const std::vector<Tensor> all = {random_variable({4, 3}), random_variable({3, 3}), random_variable({3}),
                                   random_variable({3, 3}), random_variable({3})};
  const Tensor chained =
      feed_forward(all[0], {{all[1], all[2], Activation::Gelu}, {all[3], {}, Activation::Relu}});
  const Tensor normed =
      fused_batch_norm(chained, {.weight = all[4]}, {.training = true}, {.residual = all[0], .relu = true});
  const Tensor loss = (normed.sin() + normed).sum();
  loss.backward({}, /*retain_graph=*/true);
  for (const bool create_graph : {false, true}) {
    for (const Tensor& input : all)
      EXPECT_CLOSE(grad({loss}, {input}, {.retain_graph = true, .create_graph = create_graph})[0],
                   input.grad(), 1e-11);
    // Two gradients meet at the batch norm, which would rather add them itself.
    EXPECT_CLOSE(grad({loss}, {normed}, {.retain_graph = true, .create_graph = create_graph})[0],
                 normed.cos() + 1);
  }
}

TEST(CreateGraph, GivesDerivativesOfAnyOrder) {
  const Tensor x = variable({0.5, 2});
  const Tensor images = x.view({1, 1, 1, 2});
  Tensor y = conv2d(images.exp(), images.flip(0).sum().view({1, 1, 1, 1})).slice(3, 0, 1).sum();
  // Of (a + b) exp(a), in a.
  for (int order = 1; order <= 4; ++order) {
    y = slope_of(y, x)[0];
    EXPECT_NEAR(y.item<double>(), (2.5 + order) * std::exp(0.5), 1e-12);
  }
}

TEST(CreateGraph, BackwardLeavesGradientsThatCanBeDifferentiated) {
  const Tensor x = variable({1, 2});
  const Tensor y = variable({3, 4});
  for (int pass = 0; pass < 2; ++pass)
    (x * x * y).sum().backward({}, /*retain_graph=*/true, /*create_graph=*/true);
  EXPECT_CLOSE(x.grad(), 4 * x * y);
  EXPECT_CLOSE(grad({x.grad().sum()}, {y}, {.retain_graph = true})[0], 4 * x);
  // This adds to the very tensor that its graph has saved.
  x.grad().square().sum().backward();
  EXPECT_CLOSE(x.grad(), 4 * x * y + 32 * x * y * y);
  EXPECT_FALSE(x.grad().requires_grad() || y.grad().requires_grad());
}

TEST(CreateGraph, LeavesNoCycles) {
  const int64_t before = memory_stats(default_device()).allocated_bytes;
  {
    const Tensor x = random_variable({4, 4});
    const Tensor y = feed_forward(x.tanh().softmax(1), {{x, {}, Activation::Gelu}}).exp();
    slope_of(slope_of(y, x).square(), x);
  }
  EXPECT_EQ(memory_stats(default_device()).allocated_bytes, before);
}

TEST(CreateGraph, IsRightWhereAFormulaWouldDivideByZero) {
  const Tensor x = variable({0, 3, 0, 5});
  EXPECT_CLOSE(slope_of(slope_of(prod(x), x)[0], x), tensor({0, 0, 15, 0}));
  const Tensor zero = variable({0, 0});
  EXPECT_CLOSE(slope_of(slope_of(vector_norm(zero), zero), zero), zeros(2));
  const Tensor far = variable({-800, 800});
  for (const auto function : {silu, softplus, sigmoid})
    EXPECT_CLOSE(slope_of(slope_of(function(far), far), far), zeros(2));
  const Tensor ignored = cross_entropy(far.unsqueeze(0), tensor({-100})) * far.sum();
  EXPECT_CLOSE(slope_of(slope_of(ignored, far), far), zeros(2));
}

TEST(CreateGraph, ARectifierHasASecondDerivativeOfZero) {
  const Tensor x = variable({-1, 2});
  slope_of(relu(x) + leaky_relu(x), x).sum().backward();
  EXPECT_CLOSE(x.grad(), zeros(2));
}

TEST(CreateGraph, ACheckpointGivesWhatAPlainCallGives) {
  const Tensor x = random_variable({6, 4});
  const Tensor w = random_variable({4, 4});
  const auto block = [&](const Tensor& input) {
    const Tensor hidden = dropout(feed_forward(input, {{w, {}, Activation::GeluTanh}, {w}}), 0.3);
    return linear(detail::swiglu(hidden, input), w);
  };
  manual_seed(1);
  const Tensor expected = penalty_gradients(block(x), {x, w});
  manual_seed(1);
  EXPECT_CLOSE(penalty_gradients(checkpoint(block, x), {x, w}), expected, 1e-12);
}

TEST(CreateGraph, MovesRunningStatisticsOnce) {
  const Tensor x = variable({1, 3, 8}).unsqueeze(1);
  const BatchNormTensors layer{
      .running_mean = zeros(1, kFloat64), .running_var = ones(1, kFloat64), .batches = zeros({}, kInt64)};
  penalty_gradients(fused_batch_norm(x, layer, {.training = true, .momentum = 0.5}, {}), {x});
  EXPECT_CLOSE(layer.running_mean, tensor({2}));
  EXPECT_CLOSE(layer.running_var, tensor({7}));
  EXPECT_EQ(layer.batches.item<int64_t>(), 1);
}

TEST(CreateGraph, ATiedOrSparseEmbeddingGivesWhatIndexingGives) {
  const Tensor table = random_variable({5, 3});
  const Tensor ids = tensor({1, 4, 1});
  const Tensor expected = penalty_gradients(linear(table.index_select(0, ids), table), {table});
  for (const bool sparse : {false, true})
    EXPECT_CLOSE(penalty_gradients(linear(embedding(ids, table, {.sparse = sparse}), table), {table}),
                 expected, 1e-12);
  EXPECT_TRUE(grad({embedding(ids, table, {.sparse = true}).sum()}, {table})[0].is_sparse());
}

TEST(CreateGraph, GoesThroughCompressedWeights) {
  const Tensor x = randn({2, 64}).set_requires_grad();
  const Tensor weight = compress(randn({32, 64}) / 8, *compression_named("int8"));
  EXPECT_CLOSE(penalty_gradients(linear(x, weight), {x}),
               penalty_gradients(linear(x, decompressed(weight)), {x}), 1e-4);
}

struct GrowingProduct : autograd::Function<GrowingProduct> {
  static Tensor forward(autograd::Context& context, const Tensor& a, const Tensor& b) {
    Tensor result = exp(a) * b.square();
    context.save_for_backward({result, b, exp(a) > 0});
    return result;
  }
  static std::vector<Tensor> backward(autograd::Context& context, const Tensor& gradient) {
    const std::vector<Tensor> saved = context.saved_tensors();
    return {gradient * saved[0] * saved[2],
            context.needs_input_grad(1) ? 2 * gradient * saved[0] / saved[1] : Tensor()};
  }
};

TEST(CreateGraph, AFunctionIsDifferentiatedThroughItsBackward) {
  const Tensor a = variable({0.5, -1});
  const Tensor b = variable({2, 3});
  for (const std::vector<Tensor>& inputs : {std::vector{a, b}, std::vector{b, a}}) {
    EXPECT_CLOSE(penalty_gradients(GrowingProduct::apply(a, b), inputs),
                 penalty_gradients(exp(a) * b.square(), inputs), 1e-12);
  }
}

Tensor opaque_square(const Tensor& x) {
  Op op("opaque_square", {x});
  Tensor y = x.detach().square();
  op.record(y, {x},
            [saved = op.save(x)](const Tensor& g, const Node&) { return Gradients{2 * g * saved.get()}; });
  return y;
}

TEST(CreateGraph, AnOpWithoutASecondDerivativeFailsOnlyWhereThatIsNeeded) {
  const Tensor x = variable({1, 2});
  const Tensor w = variable({3, 4});
  const Tensor slope = slope_of(opaque_square(x) + w * x, x);
  EXPECT_CLOSE(slope, 2 * x + w);
  EXPECT_CLOSE(grad({slope.sum()}, {w}, {.retain_graph = true})[0], ones(2));
  EXPECT_ERROR(grad({slope.sum()}, {x}), "opaque_square: it has no second derivative");
  EXPECT_ERROR(grad({slope_of(opaque_square(x) * w, x).sum()}, {w}), "opaque_square");
}

TEST(CreateGraph, AttentionRefusesDropoutOnPackedSamples) {
  const PackedSamples packed({2, 1}, 4, default_device());
  const PackedSamples::Guard guard(&packed);
  const Tensor x = random_variable({1, 1, 3, 2});
  EXPECT_ERROR(
      penalty_gradients(scaled_dot_product_attention(x, x, x, packed.kept_apart({.dropout_p = 0.5})), {x}),
      "scaled_dot_product_attention", "packed samples");
}

TEST(ConstantPenalty, WarnsAndPointsToCreateGraph) {
  const Tensor x = variable({1, 2});
  const Tensor w = variable({3, 4});
  (x * w).sum().backward();
  for (const Tensor& slope : {x.grad(), grad({(x * w).sum()}, {x})[0]}) {
    const Tensor penalty = (vector_norm(slope) - 1).square();
    EXPECT_ERROR(penalty.backward(), "constant", "create_graph");
    for (const bool in_place : {false, true}) {
      const WarningCollector warnings;
      const Tensor loss = w.sum();
      (in_place ? loss += 10 * penalty : 10 * penalty + loss).backward();
      ASSERT_EQ(warnings.messages().size(), 1U);
      EXPECT_NE(warnings.messages()[0].find("create_graph"), std::string::npos);
    }
  }
}

TEST(ConstantPenalty, OtherUsesOfAGradientAreLeftAlone) {
  const WarningCollector warnings;
  const Tensor x = variable({1});
  x.square().sum().backward();
  const Tensor attacked = x * 2 + 0.1 * sign(x.grad());
  const Tensor size = vector_norm(x.grad());
  (attacked.sum() / size + size.detach() + slope_of(x.square(), x).sum()).backward();
  const NoGradGuard no_grad;
  x -= 0.1 * x.grad();
  EXPECT_TRUE(warnings.messages().empty());
}

}  // namespace
}  // namespace ramet
