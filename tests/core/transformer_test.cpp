// What the op table cannot show of the fused ops of transformers.

#include <ramet/core/memory.h>
#include <ramet/core/ops/transformer.h>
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

TEST(Transformer, RefusesWhatDoesNotFit) {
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
