#include <ramet/nn/nn.h>

#include "support/assertions.h"

namespace ramet::nn {
namespace {

TEST(KeyValueCache, PiecesOfASequenceAttendAsTheWholeDoes) {
  const Tensor query = randn({2, 4, 23, 8}, kFloat64);
  const Tensor key = randn({2, 2, 23, 8}, kFloat64);
  const Tensor value = randn({2, 2, 23, 5}, kFloat64);
  KeyValueCache cache;
  for (const auto& lengths : {std::vector<int64_t>{3, 1, 1, 14, 1, 3}, std::vector<int64_t>(23, 1)}) {
    cache.clear();
    std::vector<Tensor> pieces;
    for (const int64_t length : lengths) {
      const auto next = [&](const Tensor& x) { return x.narrow(2, cache.length(), length); };
      pieces.push_back(causal_attention(next(query), next(key), next(value), 0, &cache));
    }
    EXPECT_CLOSE(cat(pieces, 2), causal_attention(query, key, value), 1e-12);
  }
}

TEST(KeyValueCache, RefusesAnotherBatchAndGradients) {
  KeyValueCache cache;
  const Tensor x = zeros({2, 1, 3, 4});
  cache.append(x, x);
  EXPECT_ERROR(cache.append(x.narrow(0, 0, 1), x.narrow(0, 0, 1)), "[2, 1, 3, 4]", "[1, 1, 3, 4]");
  EXPECT_ERROR(cache.append(x, x.clone().set_requires_grad()), "NoGradGuard");
  EXPECT_EQ(cache.length(), 3);
}

TEST(MultiheadAttention, DropsOnlyWhileTrainingAndTakesAnEmptyBatch) {
  MultiheadAttention attention(8, 2, {.dropout = 0.5, .batch_first = true});
  const Tensor x = randn({3, 5, 8});
  EXPECT_FALSE(attention(x).equal(attention(x)));
  attention(x.narrow(0, 0, 0)).sum().backward();
  EXPECT_CLOSE(attention.in_proj_weight.grad(), zeros({24, 8}), 0);
  attention.eval();
  EXPECT_TRUE(attention(x).equal(attention(x)));
}

TEST(MultiheadAttention, NamesWhatDoesNotFit) {
  EXPECT_ERROR(MultiheadAttention(10, 4), "embed_dim (10)", "num_heads (4)");
  const MultiheadAttention attention(8, 2);
  const Tensor x = zeros({5, 3, 8});
  EXPECT_ERROR(attention.forward(x, x.narrow(1, 0, 1), x), "time, batch", "[5, 1, 8]");
  EXPECT_ERROR(attention.forward(x, x, x, {.key_padding_mask = zeros({5, 3}, kBool)}), "[3, 5]", "[5, 3]");
  EXPECT_ERROR(attention.forward(x, x, x, {.attn_mask = zeros({3, 5, 5})}), "[6, 5, 5]");
}

}  // namespace
}  // namespace ramet::nn
