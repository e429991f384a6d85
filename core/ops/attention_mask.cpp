#include <ramet/core/kernels/indexing.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/attention_mask.h>

namespace ramet {
namespace {

void check_list(const Op& op, const Tensor& list, std::string_view name, Device device) {
  op.check(list.dtype() == kInt64 && list.dim() == 1 && !list.is_sparse(),
           "{} must be int64 with one dimension, but is {} {}", name, list.dtype(), list.sizes());
  op.check(list.device() == device, "{} is on {}, but the query is on {}", name, list.device(), device);
}

/// `noun` is a literal, since a GPU reports the error later.
void check_at_most(const Op& op, const Tensor& values, std::string_view noun, int64_t most) {
  kernels::check_indices(values.contiguous(), {op.name(), noun, most + 1});
}

void check_segments(const Op& op, const AttentionOptions& options, const Dims& weights, Device device) {
  const Tensor& offsets = options.segment_offsets;
  check_list(op, offsets, "segment_offsets", device);
  op.check(!options.query_lengths.defined() && !options.key_lengths.defined() && options.causal_offset == 0,
           "segment_offsets cannot be combined with lengths or with a causal_offset");
  op.check(weights[0] == 1 && weights[2] == weights[3],
           "packed segments need a batch of 1 and as many queries as keys, but the weights are {}", weights);
  op.check(offsets.numel() > 1, "segment_offsets needs each segment's start, and the last one's end");
  op.check(options.max_segment_length > 0, "segment_offsets needs a max_segment_length above 0");
  check_at_most(op, offsets, "segment offset", weights[3]);
  check_at_most(op, offsets.slice(0, 0, 1), "first segment offset", 0);
  check_at_most(op, offsets.slice(0, 1) - offsets.slice(0, 0, -1), "segment length",
                std::min(options.max_segment_length, weights[3]));
}

}  // namespace

void check_sequences(const Op& op, const AttentionOptions& options, const Dims& weights, Device device) {
  op.check(options.window >= 0, "the window must be 0 or more, but is {}", options.window);
  const auto need_batch = [&](std::string_view name) {
    op.check(weights.size() == 4, "{} needs a query of [batch, heads, queries, dim]", name);
  };
  const auto check_lengths = [&](const Tensor& lengths, std::string_view name, std::string_view noun,
                                 int dim) {
    if (!lengths.defined()) return;
    need_batch(name);
    check_list(op, lengths, name, device);
    op.check(lengths.numel() == weights[0], "{} has {} entries for a batch of {}", name, lengths.numel(),
             weights[0]);
    check_at_most(op, lengths, noun, weights[dim]);
  };
  check_lengths(options.query_lengths, "query_lengths", "query length", 2);
  check_lengths(options.key_lengths, "key_lengths", "key length", 3);
  if (!options.segment_offsets.defined()) return;
  need_batch("segment_offsets");
  check_segments(op, options, weights, device);
}

Tensor mask_of_sequences(const AttentionOptions& options, int64_t queries, int64_t keys, Device device) {
  Tensor mask = options.attn_mask;
  if (options.window == 0 && !options.query_lengths.defined() && !options.key_lengths.defined() &&
      !options.segment_offsets.defined()) {
    return mask;
  }
  const Tensor query = arange(queries, device).unsqueeze(1);
  const Tensor key = arange(keys, device);
  const auto keep_only = [&](const Tensor& visible) {
    if (!mask.defined()) {
      mask = visible;
    } else {
      mask = mask.dtype() == kBool ? logical_and(mask, visible)
                                   : where(visible, mask, -std::numeric_limits<double>::infinity());
    }
  };
  if (options.window > 0) keep_only(abs(query + options.causal_offset - key) < options.window);
  if (options.query_lengths.defined()) keep_only(query < options.query_lengths.reshape({-1, 1, 1, 1}));
  if (options.key_lengths.defined()) keep_only(key < options.key_lengths.reshape({-1, 1, 1, 1}));
  if (const Tensor& offsets = options.segment_offsets; offsets.defined()) {
    const Tensor segment = (query >= offsets).sum({1});
    keep_only(logical_and(segment.unsqueeze(1) == segment, key < offsets.slice(0, -1)));
  }
  return mask;
}

}  // namespace ramet
