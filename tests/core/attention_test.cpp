// What the op table cannot show about attention.

#include <ramet/core/memory.h>
#include <ramet/core/random.h>
#include <ramet/core/threads.h>

#include "support/attention.h"

namespace ramet {
namespace {

Tensor random_leaf(const Dims& sizes, DType dtype = kFloat64) {
  return randn(sizes, dtype).set_requires_grad();
}

TEST(Attention, AQueryThatSeesNoKeyGivesZerosAndFiniteGradients) {
  for (const DType dtype : {kFloat64, kFloat32, kBFloat16}) {
    const Tensor query = random_leaf({1, 1, 3, 4}, dtype);
    const Tensor memory = random_leaf({1, 1, 200, 4}, dtype);
    // The last query sees nothing in the first blocks of keys.
    const Tensor mask = arange(200) >= tensor({0, 200, 199}).view({3, 1});
    const Tensor out = scaled_dot_product_attention(query, memory, memory, {.attn_mask = mask});
    out.sum().backward();
    EXPECT_CLOSE(out[0][0][1], zeros({4}), 0);
    EXPECT_CLOSE(out[0][0][2], memory[0][0][199]);
    EXPECT_CLOSE(query.grad()[0][0][1], zeros({4}), 0);
    EXPECT_TRUE(isfinite(memory.grad()).all().item<bool>());
  }
}

TEST(Attention, HugeScoresStayFiniteAndANanShows) {
  const Tensor x = 100 * randn({1, 150, 8});
  EXPECT_TRUE(isfinite(scaled_dot_product_attention(x, x, x)).all().item<bool>());
  const Tensor key = x.clone();
  key[0][120].fill_(std::numeric_limits<double>::quiet_NaN());
  const Tensor broken = isnan(scaled_dot_product_attention(x, key, x, {.is_causal = true})).any({0, 2});
  EXPECT_TRUE(broken.equal(arange(150) >= 120));
}

TEST(Attention, ASingleQueryMatchesFloat64OnAnyThreads) {
  const Device many("cpu:4");
  set_num_threads(many, 6);
  manual_seed(3);
  constexpr int64_t kKeys = 201;
  // Of the three samples, one sees nothing in the first spans, and one nothing at all.
  const Tensor mask = arange(kKeys) >= tensor({0, 150, 999}).view({3, 1, 1, 1});
  for (const auto& [dtype, tolerance] : {std::pair(kFloat32, 1e-5), {kBFloat16, 2e-2}, {kFloat16, 3e-3}}) {
    for (const int64_t dim : {5, 83}) {
      const testing::AttentionOperands x = testing::random_operands({3, 6, 1, dim}, 2, kKeys, dtype);
      for (const AttentionOptions& options : {AttentionOptions{},
                                              {.attn_mask = mask},
                                              {.is_causal = true, .causal_offset = 180, .window = 70},
                                              {.key_lengths = tensor({64, 0, 131})}}) {
        EXPECT_CLOSE(testing::attend(x, options), testing::attend(x.to(kCPU, kFloat64), options), tolerance);
        EXPECT_TRUE(testing::attend(x.to(many, dtype), options)
                        .to(kCPU)
                        .equal(testing::attend(x.to(kCPU, dtype), options)));
      }
    }
  }
  const Tensor key = 100 * randn({1, kKeys, 8});
  const Tensor query = key.narrow(1, 7, 1).clone();
  EXPECT_TRUE(isfinite(scaled_dot_product_attention(query, key, key)).all().item<bool>());
  key[0][120].fill_(std::numeric_limits<double>::quiet_NaN());
  EXPECT_TRUE(isnan(scaled_dot_product_attention(query, key, ones_like(key))).all().item<bool>());
}

TEST(Attention, DropsWhatDropoutWouldDropFromTheWeights) {
  const Tensor query = random_leaf({2, 3, 35, 4});
  const Tensor key = random_leaf({2, 3, 101, 4});
  const Tensor value = random_leaf({2, 3, 101, 5});
  const auto with_gradients = [&](const auto& attend) {
    manual_seed(5);
    const Tensor out = attend();
    out.square().sum().backward();
    std::vector<Tensor> results{out.flatten()};
    for (const Tensor& input : {query, key, value}) {
      results.push_back(input.grad().flatten());
      input.set_grad({});
    }
    return cat(results);
  };
  EXPECT_CLOSE(
      with_gradients([&] { return scaled_dot_product_attention(query, key, value, {.dropout_p = 0.3}); }),
      with_gradients(
          [&] { return dropout(softmax(query.matmul(key.transpose(2, 3)) / 2, -1), 0.3).matmul(value); }),
      1e-12);
}

TEST(Attention, DropoutDoesNotDependOnHowTheBatchIsSharedOut) {
  const Tensor x = randn({5, 3, 7, 4});
  const auto attend = [&](int64_t first, int64_t count) {
    const KeyedRandomGuard keyed({.seed = 1, .first_sample = first, .samples = count});
    const Tensor part = x.narrow(0, first, count);
    return scaled_dot_product_attention(part, part, part, {.dropout_p = 0.5});
  };
  EXPECT_TRUE(cat({attend(0, 3), attend(3, 0), attend(3, 2)}).equal(attend(0, 5)));
}

TEST(Attention, MemoryGrowsLinearlyWithTheContext) {
  const auto peak_bytes = [](int64_t context) {
    const Tensor x = random_leaf({1, 1, context, 16}, kFloat32);
    const int64_t before = memory_stats(kCPU).allocated_bytes;
    reset_peak_memory_stats(kCPU);
    scaled_dot_product_attention(x, x, x, {.is_causal = true}).sum().backward();
    return memory_stats(kCPU).peak_allocated_bytes - before;
  };
  EXPECT_LE(peak_bytes(4096), 4.5 * static_cast<double>(peak_bytes(1024)));
}

TEST(Attention, NamesWhatDoesNotFit) {
  const Tensor x = zeros({2, 4, 5, 8});
  EXPECT_ERROR(scaled_dot_product_attention(x, x.narrow(3, 0, 6), x), "[2, 4, 5, 6]", "last size");
  EXPECT_ERROR(scaled_dot_product_attention(x, x, x.narrow(2, 0, 3)), "positions");
  EXPECT_ERROR(scaled_dot_product_attention(x, x.narrow(1, 0, 3), x.narrow(1, 0, 3)), "heads must divide");
  EXPECT_ERROR(scaled_dot_product_attention(x, x[0], x[0]), "number of dimensions");
  EXPECT_ERROR(scaled_dot_product_attention(x, x, x.to(kFloat64)), "float64");
  EXPECT_ERROR(scaled_dot_product_attention(x, x, x, {.attn_mask = zeros({2, 5})}), "[2, 5]", "[2, 4, 5, 5]");
  EXPECT_ERROR(scaled_dot_product_attention(x, x, x, {.attn_mask = zeros({5}, kInt64)}), "bool or floating");
  EXPECT_ERROR(scaled_dot_product_attention(x, x, x, {.dropout_p = 2}), "dropout_p");
}

}  // namespace
}  // namespace ramet
