// Attention. Sizes straddle the kernels' blocks of queries and keys.

#include "core/op_table.h"

namespace ramet::testing {
namespace {

using Inputs = std::vector<OpInput>;

Inputs operands(const Dims& query, const Dims& key) { return {real(query), real(key), real(key)}; }

Inputs operator+(Inputs inputs, const OpInput& last) {
  inputs.push_back(last);
  return inputs;
}

Tensor heads_of(const Tensor& packed, int64_t which) { return packed.select(2, which).transpose(1, 2); }

}  // namespace

std::vector<OpRow> attention_rows() {
  const Inputs small = operands({2, 2, 5, 8}, {2, 2, 7, 8});
  const Inputs long_keys = operands({1, 2, 37, 8}, {1, 1, 113, 8});
  return {
      {OP(scaled_dot_product_attention(a, b, c)),
       "F.scaled_dot_product_attention(a, b, c)",
       {small,
        operands({3, 5}, {4, 5}),
        operands({2, 3, 5}, {2, 1, 5}),
        operands({2, 2, 1, 3, 4}, {1, 2, 1, 5, 4}),
        operands({0, 2, 3, 4}, {0, 2, 3, 4}),
        {real({1, 2, 33, 19}), real({1, 2, 101, 19}), real({1, 2, 101, 35})}}},
      {OP(scaled_dot_product_attention(a, b, c, {.is_causal = true, .scale = 0.3})),
       "F.scaled_dot_product_attention(a, b, c, is_causal=True, scale=0.3, enable_gqa=True)",
       {small, operands({2, 6, 9, 4}, {2, 2, 5, 4}), operands({1, 2, 131, 16}, {1, 1, 131, 16})}},
      {OP(scaled_dot_product_attention(heads_of(a, 0), heads_of(a, 1), heads_of(a, 2), {.is_causal = true})),
       "F.scaled_dot_product_attention(*a.permute(2, 0, 3, 1, 4), is_causal=True)",
       {{real({2, 40, 3, 2, 32})}}},
      {OP(scaled_dot_product_attention(a, b, c, {.is_causal = true, .causal_offset = b.size(2) - a.size(2)})),
       "F.scaled_dot_product_attention(a, b, c, torch.ones(a.size(2), b.size(2)).tril(b.size(2) - a.size(2)) "
       "> 0,"
       " enable_gqa=True)",
       {small, long_keys, operands({2, 2, 1, 8}, {2, 2, 21, 8}), operands({1, 1, 39, 8}, {1, 1, 3, 8})}},
      // With so few keys, some queries see none.
      {OP(scaled_dot_product_attention(a, b, c, {.attn_mask = d})),
       "F.scaled_dot_product_attention(a, b, c, d, enable_gqa=True)",
       {operands({2, 2, 19, 8}, {2, 2, 2, 8}) + mask({19, 2}), small + mask({2, 1, 1, 7}),
        small + mask({5, 1}), long_keys + mask({1, 2, 37, 113}), long_keys + constant({37, 113}, -3, 3)}},
      {OP(scaled_dot_product_attention(a, b, c, {.attn_mask = d, .is_causal = true})),
       "F.scaled_dot_product_attention(a, b, c, d + torch.full((5, 7), -torch.inf).triu(1), enable_gqa=True)",
       {small + constant({2, 2, 5, 7}), operands({2, 4, 5, 3}, {2, 2, 7, 3}) + real({4, 5, 7})}},
      {OP(scaled_dot_product_attention(
           a, b, c, {.is_causal = true, .causal_offset = b.size(2) - a.size(2), .window = 20})),
       "F.scaled_dot_product_attention(a, b, c, torch.ones(a.size(2), b.size(2)).tril(b.size(2) - a.size(2))"
       ".triu(b.size(2) - a.size(2) - 19) > 0, enable_gqa=True)",
       {long_keys, operands({1, 2, 1, 8}, {1, 2, 45, 8}), operands({1, 1, 70, 8}, {1, 1, 70, 8})}},
      {OP(scaled_dot_product_attention(a, b, c, {.window = 3})),
       "F.scaled_dot_product_attention(a, b, c, torch.ones(a.size(2), b.size(2)).tril(2).triu(-2) > 0)",
       {small, operands({1, 2, 19, 8}, {1, 2, 9, 8})}},
      {OP(scaled_dot_product_attention(a, b, c, {.query_lengths = d, .key_lengths = e})),
       "F.scaled_dot_product_attention(a, b, c, (torch.arange(a.size(2))[:, None] < d.view(-1, 1, 1, 1))"
       " & (torch.arange(b.size(2)) < e.view(-1, 1, 1, 1)), enable_gqa=True)",
       {operands({5, 2, 5, 8}, {5, 1, 7, 8}) + integers({5}, 0, 6) + integers({5}, 0, 8)}},
      {OP(scaled_dot_product_attention(a, b, c,
                                       {.is_causal = true,
                                        .segment_offsets = tensor({0, 3, 3, 20, 29}, a.device()),
                                        .max_segment_length = 17})),
       "F.scaled_dot_product_attention(a, b, c, torch.block_diag(*map(torch.ones, [(3, 3), (17, 17), (9, "
       "9)]),"
       " torch.zeros(2, 2)).tril() > 0, enable_gqa=True)",
       {operands({1, 2, 31, 8}, {1, 1, 31, 8})}},
      // With the identity for values, the result is the weights, and shows PyTorch which of them were
      // dropped.
      {OP(scaled_dot_product_attention(a, b, eye(b.size(2), b.options()).expand({1, 1, -1, -1}),
                                       {.dropout_p = 0.25})),
       "(a @ b.mT / 8**0.5).softmax(-1) * (ours != 0) / 0.75",
       {{real({2, 2, 35, 8}, -1, 1), real({2, 1, 7, 8}, -1, 1)},
        {real({1, 2, 3, 8}, -1, 1), real({1, 1, 99, 8}, -1, 1)}}},
  };
}

}  // namespace ramet::testing
