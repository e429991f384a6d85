// What the op table cannot show of the fused ops of transformers.

#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/memory.h>
#include <ramet/core/ops/rotation.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/core/packed_samples.h>
#include <ramet/core/random.h>

#include "support/assertions.h"
#include "support/devices.h"

namespace ramet {
namespace {

using testing::device;

TEST(Transformer, ScoresCountWhatArgmaxPredictsEvenInTies) {
  manual_seed(1);
  for (const DType dtype : {kFloat32, kBFloat16}) {
    for (const int64_t classes : {3, 40, 1100}) {
      const Tensor logits = randint(0, 3, {60, classes}, device(0)).to(dtype);
      const Tensor labels = randint(-1, std::min<int64_t>(classes, 12), {60}, device(0));
      const ClassScores scores = class_scores(logits, labels, {.ignore_index = -1});
      EXPECT_EQ(scores.correct.item<int>(), (logits.argmax(1) == labels).sum().item<int>()) << classes;
      EXPECT_EQ(scores.counted.item<int>(), (labels >= 0).sum().item<int>()) << classes;
    }
  }
}

/// The rows are longer than a GPU's shared memory.
TEST(Transformer, AHeadInChunksGivesTheGradientsOfAWholeOneEveryTime) {
  manual_seed(1);
  const Tensor x = randn({3, 2}, device(0)).set_requires_grad();
  const Tensor weight = randn({30'001, 2}, device(0)).set_requires_grad();
  const Tensor labels = tensor({0, 15'000, 30'000}).to(device(0));
  cross_entropy(linear(x, weight), labels, {.reduction = Reduction::Sum}).backward();
  const Tensor expected = 2 * cat({x.grad(), weight.grad()});
  x.set_grad({});
  weight.set_grad({});

  const Tensor loss = linear_class_scores(x, weight, {}, labels, {}, 2).loss_sum;
  loss.backward(full({}, 0.5, device(0)), /*retain_graph=*/true);
  loss.backward(full({}, 1.5, device(0)));
  EXPECT_CLOSE(cat({x.grad(), weight.grad()}), expected, 1e-4);
}

TEST(Transformer, AHeadHoldsFewOfItsLogits) {
  const Tensor x = empty({32768, 64}, kMeta).set_requires_grad();
  const Tensor weight = empty({50257, 64}, kMeta).set_requires_grad();
  reset_peak_memory_stats(kMeta);
  linear_class_scores(x, weight, {}, empty({32768}, {kInt64, kMeta})).loss_sum.backward();
  EXPECT_LT(memory_stats(kMeta).peak_allocated_bytes, x.size(0) * weight.size(0) * 4 / 3);
}

TEST(Transformer, ANormKeepsAGradientThatOthersCanSee) {
  const Tensor x = randn({4, 8}, device(0)).set_requires_grad();
  const auto [stream, normalized] = add_layer_norm(x, randn({4, 8}, device(0)), 8);
  Tensor seen;
  stream.register_hook([&](const Tensor& gradient) {
    seen = gradient;
    return Tensor();
  });
  sum(stream * 3 + normalized * x.detach()).backward();
  EXPECT_CLOSE(seen, full({4, 8}, 3.0));
}

TEST(Transformer, GatesAndRotationsGiveTheBitsOfTheSeparateOps) {
  manual_seed(1);
  const Tensor angles = randn({7, 24}, device(0));
  for (const DType dtype : {kFloat32, kBFloat16}) {
    const Tensor inputs = randn({2, 3, 7, 48}, device(0)).to(dtype);
    const auto with_gradients = [&](const auto& compute) {
      const Tensor x = inputs.clone().set_requires_grad();
      const Tensor y = compute(x[0], x[1]);
      y.backward(inputs[1]);
      return cat({y.detach().flatten(), x.grad().flatten()});
    };
    const auto fused = [&](const Tensor& gate, const Tensor& value) {
      return rotate_pairs(detail::swiglu(gate, value), cos(angles), sin(angles));
    };
    const auto separate = [&](const Tensor& gate, const Tensor& value) {
      const std::vector<Tensor> halves = (silu(gate) * value).chunk(2, -1);
      return cat({halves[0] * cos(angles) - halves[1] * sin(angles),
                  halves[1] * cos(angles) + halves[0] * sin(angles)},
                 -1)
          .to(dtype);
    };
    EXPECT_CLOSE(with_gradients(fused), with_gradients(separate), 0) << dtype;
  }
}

TEST(Transformer, AGatedLayerKeepsOnlyItsTwoInputs) {
  const Tensor gate = empty({1024, 1024}, kMeta).set_requires_grad();
  const Tensor value = empty({1024, 1024}, kMeta).set_requires_grad();
  const Tensor weight = empty({1, 1024}, kMeta).set_requires_grad();
  const int64_t before = memory_stats(kMeta).allocated_bytes;
  const Tensor y = linear(detail::swiglu(gate, value), weight);
  EXPECT_EQ(memory_stats(kMeta).allocated_bytes - before, y.nbytes());
}

TEST(Transformer, AGatedResultThatWasChangedIsKept) {
  const Tensor gate = randn({3, 4}, device(0)).set_requires_grad();
  const Tensor weight = ones({1, 4}, device(0)).set_requires_grad();
  linear(detail::swiglu(gate, gate).add_(1), weight).sum().backward();
  EXPECT_CLOSE(weight.grad()[0], (silu(gate) * gate + 1).sum({0}), 1e-5);
}

/// The samples are the second to the fifth of a batch, and one of them is empty.
TEST(Transformer, PackedSamplesDrawWhatThePaddedBatchDraws) {
  manual_seed(1);
  const PackedSamples packed({70, 0, 3, 21}, 71, device(0));
  const auto rows = [&](const Tensor& x) { return x.flatten(0, 1).index_select(0, packed.places()); };
  const auto run = [](const Tensor& x, const PackedSamples* samples) {
    const KeyedRandomGuard keyed({.seed = 2, .first_sample = 1, .samples = 4});
    const PackedSamples::Guard packing(samples);
    const auto layer = [](const Tensor& input) {
      AttentionOptions options{.dropout_p = 0.3, .is_causal = true, .window = 40};
      if (const PackedSamples* own = PackedSamples::current()) options = own->kept_apart(options);
      return packed_attention(dropout(input, 0.2), 2, options);
    };
    return checkpoint(layer, x);
  };
  for (const int64_t features : {18, 24}) {
    const Tensor padded = randn({4, 71, features}, device(0)).set_requires_grad();
    const Tensor expected = rows(run(padded, nullptr));
    square(expected).sum().backward();
    const Tensor tokens = rows(padded.detach()).set_requires_grad();
    const Tensor found = run(tokens.unsqueeze(0), &packed)[0];
    square(found).sum().backward();
    EXPECT_CLOSE(found, expected, 1e-4);
    EXPECT_CLOSE(tokens.grad(), rows(padded.grad()), 1e-4);
  }
}

TEST(Transformer, RefusesWhatDoesNotFit) {
  EXPECT_ERROR(PackedSamples({2, 5}, 4, kCPU), "sample 1", "length 5");
  EXPECT_ERROR(PackedSamples({0}, 4, kCPU), "no sample has a token");
  const Tensor x = ones({2, 4, 8});
  const Tensor labels = zeros({2, 4}, kInt64);
  EXPECT_ERROR(packed_attention(x, 2), "packed_attention", "2 heads", "[2, 4, 8]");
  EXPECT_ERROR(add_layer_norm(x, x, 7), "add_layer_norm", "[2, 4, 8]", "[7]");
  EXPECT_ERROR(class_scores(x, labels.t()), "cross_entropy", "[2, 4]", "[4, 2]");
  EXPECT_ERROR(linear_class_scores(x, ones({5, 7}), {}, labels), "linear", "[5, 7]");
  EXPECT_ERROR(linear_class_scores(x, ones({5, 8}), {}, labels, {}, 0), "chunk_rows", "0");
}

}  // namespace
}  // namespace ramet
