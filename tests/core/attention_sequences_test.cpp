// Lengths, packed segments and windows, beyond what the op table shows.

#include <ramet/core/ops/transformer.h>
#include <ramet/core/random.h>

#include <algorithm>
#include <cmath>

#include "support/attention.h"

namespace ramet::testing {
namespace {

/// One of everything, by chance, and the mask that means the same, written out by its definition.
struct Drawn {
  explicit Drawn(Generator& random) {
    const auto below = [&](int64_t bound) { return static_cast<int64_t>(random.below(bound)); };
    const int64_t kind = below(3);
    const bool packed = kind == 0;
    batch = packed ? 1 : 1 + below(3);
    queries = 1 + below(220);
    keys = packed ? queries : 1 + below(220);
    options = {.dropout_p = below(3) == 0 ? 0.3 : 0,
               .is_causal = below(2) == 0,
               .causal_offset = packed || below(2) == 0 ? 0 : below(2 * keys) - keys / 2,
               .window = below(2) == 0 ? 0 : 1 + below(130)};
    std::vector<int64_t> query_lengths(batch, queries);
    std::vector<int64_t> key_lengths(batch, keys);
    std::vector<int64_t> offsets = {0};
    if (kind == 1) {
      for (int64_t& length : query_lengths) length = below(queries + 1);
      for (int64_t& length : key_lengths) length = below(keys + 1);
      options.query_lengths = tensor(query_lengths);
      options.key_lengths = tensor(key_lengths);
    } else if (packed) {
      options.max_segment_length = 1 + below(150);
      for (int i = 0; i < 4; ++i)
        offsets.push_back(std::min(keys, offsets.back() + below(options.max_segment_length + 1)));
      options.segment_offsets = tensor(offsets);
      key_lengths[0] = offsets.back();
    }
    std::vector<bool> visible;
    for (int64_t i = 0; i < batch * queries * keys; ++i) {
      const int64_t entry = i / keys / queries;
      const int64_t query = i / keys % queries;
      const int64_t key = i % keys;
      const int64_t distance = query + options.causal_offset - key;
      visible.push_back(query < query_lengths[entry] && key < key_lengths[entry] &&
                        std::ranges::upper_bound(offsets, query) == std::ranges::upper_bound(offsets, key) &&
                        (!options.is_causal || distance >= 0) &&
                        (options.window == 0 || std::abs(distance) < options.window));
    }
    mask = tensor(visible).view({batch, 1, queries, keys});
  }

  int64_t batch, queries, keys;
  AttentionOptions options;
  Tensor mask;
};

TEST(AttentionSequences, MeanWhatTheirMaskMeans) {
  Generator random(3);
  for (int trial = 0; trial < 150; ++trial) {
    SCOPED_TRACE(trial);
    Drawn drawn(random);
    const DType dtype = trial % 2 == 0 ? kFloat64 : kFloat32;
    const AttentionOperands x = random_operands({drawn.batch, 2, drawn.queries, 4}, 1, drawn.keys, dtype);
    // A mask that needs a gradient takes the plain products, which share no code with the kernels.
    const Tensor bias = randn({drawn.queries, drawn.keys}, dtype);
    const Tensor hidden =
        where(drawn.mask, bias, -std::numeric_limits<double>::infinity()).set_requires_grad();
    drawn.options.attn_mask = bias.set_requires_grad(trial % 5 == 0);
    EXPECT_CLOSE(attend(x, drawn.options),
                 attend(x, {.attn_mask = hidden, .dropout_p = drawn.options.dropout_p}),
                 dtype == kFloat64 ? 1e-12 : 1e-4);
  }
}

TEST(AttentionSequences, ASegmentGetsTheBitsThatItGetsAlone) {
  const Tensor x = randn({1, 2, 300, 16});
  const Tensor spoiled = x.clone();
  spoiled.slice(2, 0, 37).fill_(std::nan(""));
  const Tensor packed = scaled_dot_product_attention(
      spoiled, spoiled, spoiled,
      {.is_causal = true, .segment_offsets = tensor({0, 37, 240, 300}), .max_segment_length = 203});
  const Tensor own = x.slice(2, 37, 240);
  EXPECT_TRUE(
      packed.slice(2, 37, 240).equal(scaled_dot_product_attention(own, own, own, {.is_causal = true})));
}

TEST(AttentionSequences, ServePackedProjectionsAndOutliveTheirLengths) {
  const Tensor packed = randn({2, 9, 24}, kFloat64).set_requires_grad();
  const auto gradient = [&](const AttentionOptions& options, const std::function<void()>& meanwhile) {
    const Tensor loss = packed_attention(packed, 2, options).square().sum();
    meanwhile();
    packed.set_grad({});
    loss.backward();
    return packed.grad();
  };
  const Tensor lengths = tensor({9, 4});
  const Tensor expected = gradient({.attn_mask = arange(9) < lengths.view({2, 1, 1, 1})}, [] {});
  EXPECT_CLOSE(gradient({.key_lengths = lengths}, [&] { lengths.zero_(); }), expected, 1e-12);
}

TEST(AttentionSequences, HidePaddingWhoseProductsOverflow) {
  const Tensor query = ones({1, 1, 2, 8}).set_requires_grad();
  const Tensor value = cat({ones({1, 1, 1, 8}), full({1, 1, 1, 8}, 3e38)}, 2);
  scaled_dot_product_attention(query, ones({1, 1, 2, 8}), value, {.key_lengths = tensor({1})})
      .sum()
      .backward();
  EXPECT_CLOSE(query.grad(), zeros({1, 1, 2, 8}), 1e-6);
}

TEST(AttentionSequences, ThatDoNotFitAreErrors) {
  const Tensor x = randn({1, 1, 6, 4});
  const auto run = [&](const AttentionOptions& options) { scaled_dot_product_attention(x, x, x, options); };
  const auto segments = [&](std::initializer_list<int> offsets, int64_t longest) {
    run({.segment_offsets = tensor(offsets), .max_segment_length = longest});
  };
  EXPECT_ERROR(run({.window = -1}), "window", "-1");
  EXPECT_ERROR(run({.key_lengths = tensor({7})}), "key length 7", "between 0 and 6");
  EXPECT_ERROR(run({.query_lengths = tensor({-1})}), "query length -1");
  EXPECT_ERROR(run({.key_lengths = tensor({1, 2})}), "2 entries for a batch of 1");
  EXPECT_ERROR(run({.key_lengths = tensor({1.0})}), "int64", "float32");
  EXPECT_ERROR(run({.key_lengths = tensor({1}, Device("cpu:1"))}), "cpu:1");
  EXPECT_ERROR(scaled_dot_product_attention(x[0], x[0], x[0], {.key_lengths = tensor({1})}), "[batch, heads");
  EXPECT_ERROR(segments({0, 6}, 0), "max_segment_length");
  EXPECT_ERROR(segments({0, 2, 6}, 3), "segment length 4", "between 0 and 3");
  EXPECT_ERROR(segments({0, 4, 2}, 6), "segment length -2");
  EXPECT_ERROR(segments({2, 6}, 6), "first segment offset 2");
  EXPECT_ERROR(segments({0, 4, 7}, 6), "segment offset 7");
}

}  // namespace
}  // namespace ramet::testing
