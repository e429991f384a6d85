#include <ramet/core/autograd/second_order.h>
#include <ramet/core/cuda.h>
#include <ramet/core/fused_op.h>
#include <ramet/core/fusion/defer.h>
#include <ramet/core/kernels/attention.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/attention_mask.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/core/packed_samples.h>
#include <ramet/core/random/random_tape.h>
#include <ramet/core/strides.h>

#include <algorithm>

namespace ramet {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

bool has_positions(const Tensor& x) { return x.defined() && x.dim() >= 2; }

int64_t head_count(const Tensor& x) { return x.dim() > 2 ? x.size(-3) : 1; }

/// The sizes before [heads, time, dim].
Dims batch_sizes(const Tensor& x) { return x.sizes().slice(0, std::max<int64_t>(x.dim() - 3, 0)); }

Dims with_last(Dims sizes, int64_t last) {
  sizes.back() = last;
  return sizes;
}

Tensor broadcast_batch(const Tensor& x, Dims batch) {
  for (const int64_t size : x.sizes().slice(batch.size())) batch.push_back(size);
  return batch == x.sizes() ? x : x.expand(batch);
}

void check_operands(const Op& op, const Tensor& query, const Tensor& key, const Tensor& value) {
  const auto check = [&](bool condition, std::string_view need) {
    op.check(condition, "the query {}, the key {} and the value {} do not fit: {}", query.sizes(),
             key.sizes(), value.sizes(), need);
  };
  check(query.dim() >= 2 && key.dim() == query.dim() && value.dim() == query.dim(),
        "all must be [..., heads, time, dim], with one number of dimensions");
  check(query.size(-1) == key.size(-1) && query.size(-1) > 0,
        "the query and the key need one last size, which is not 0");
  check(key.size(-2) == value.size(-2) && head_count(key) == head_count(value),
        "the key and the value need the same numbers of heads and of positions");
  check(head_count(key) == 0 ? head_count(query) == 0 : head_count(query) % head_count(key) == 0,
        "the key's number of heads must divide the query's");
}

/// The mask as what is added to `weights` of these sizes. It is not yet broadcast.
Tensor as_bias(const Op& op, const Tensor& mask, const Dims& weights, DType dtype) {
  if (!mask.defined()) return mask;
  op.check(mask.dtype() == kBool || mask.is_floating_point(), "the mask must be bool or floating, but is {}",
           mask.dtype());
  op.check(broadcast_sizes(mask.sizes(), weights) == weights,
           "the mask {} does not broadcast to the attention weights {}", mask.sizes(), weights);
  return (mask.dtype() == kBool ? where(mask, 0.0, kHidden) : mask).to(kernels::compute_dtype(dtype));
}

/// From plain ops, for what the kernels do not take. It draws the same dropout mask as they do.
Tensor attend_by_products(const kernels::AttentionInputs& inputs) {
  const AutocastGuard full_precision(false);
  const Tensor query = widened(inputs.query);
  const auto for_each_head = [&](const Tensor& x) {
    if (head_count(x) == head_count(query)) return widened(x);
    const Tensor heads = arange(head_count(query), x.device());
    return widened(x).index_select(-3,
                                   floor_divide(heads, std::max<int64_t>(heads.numel() / head_count(x), 1)));
  };
  Tensor scores = matmul(query * inputs.scale, for_each_head(inputs.key).transpose(-1, -2));
  if (inputs.bias.defined()) scores = scores + inputs.bias;
  if (inputs.causal) {
    const Tensor everything = ones({scores.size(-2), scores.size(-1)}, {kBool, scores.device()});
    scores = masked_fill(scores, triu(everything, inputs.causal_offset + 1), kHidden);
  }
  return matmul(dropout(softmax(scores, -1), inputs.dropout_p), for_each_head(inputs.value))
      .to(inputs.query.dtype());
}

Tensor with_four_dimensions(const Tensor& x) {
  return x.dim() == 4 ? x : x.reshape({batch_sizes(x).product(), head_count(x), x.size(-2), x.size(-1)});
}

Tensor with_unit_stride(const Tensor& x) {
  return x.stride(-1) == 1 ? x : empty(x.sizes(), x.options()).copy_(x);
}

/// If `like` came from splitting heads, merging those of the result copies nothing.
Tensor empty_in_order_of(const Tensor& like, const Dims& sizes) {
  const Dims order = like.stride(1) < like.stride(2) ? Dims{0, 2, 1, 3} : Dims{0, 1, 2, 3};
  return empty_strided(sizes, strides_in_order(sizes, order), like.options());
}

/// What backward reads of the kernels' inputs.
class SavedInputs {
 public:
  SavedInputs(Op& op, kernels::AttentionInputs inputs)
      : query_(op.save(std::exchange(inputs.query, {}))),
        key_(op.save(std::exchange(inputs.key, {}))),
        value_(op.save(std::exchange(inputs.value, {}))),
        bias_(op.save(std::exchange(inputs.bias, {}))),
        settings_(std::move(inputs)) {}

  kernels::AttentionInputs get() const {
    kernels::AttentionInputs inputs = settings_;
    inputs.query = query_.get();
    inputs.key = key_.get();
    inputs.value = value_.get();
    inputs.bias = bias_.get();
    return inputs;
  }

 private:
  Saved query_;
  Saved key_;
  Saved value_;
  Saved bias_;
  kernels::AttentionInputs settings_;
};

/// What the kernel gave for `inputs`, once more from plain ops.
Tensor attend_again(kernels::AttentionInputs inputs) {
  const AttentionOptions sequences{.attn_mask = inputs.bias,
                                   .causal_offset = inputs.causal_offset,
                                   .window = inputs.window,
                                   .query_lengths = inputs.query_lengths,
                                   .key_lengths = inputs.key_lengths,
                                   .segment_offsets = inputs.segment_offsets};
  const Tensor mask =
      mask_of_sequences(sequences, inputs.query.size(2), inputs.key.size(2), inputs.query.device());
  inputs.bias = mask.defined() && mask.dtype() == kBool ? where(mask, 0.0, kHidden) : mask;
  std::vector draws = {inputs.stream};
  const RandomTapeGuard same_dropout(draws, RandomTapeGuard::Mode::Replay);
  return attend_by_products(inputs);
}

/// Plain ops can repeat the dropout of our own kernels, on weights that are laid out as a batch.
void offer_second_derivative(Node& node, const kernels::AttentionInputs& inputs) {
  const bool drops_otherwise = inputs.padded_length != 0 || (inputs.cudnn_dropout && inputs.query.is_cuda());
  if (inputs.dropout_p == 0 || !drops_otherwise) return node.set_differentiable();
  node.set_obstacle("with dropout on packed samples, or with cuDNN's dropout");
}

/// The sizes of the attention weights.
Dims weight_sizes(const kernels::AttentionInputs& inputs) {
  return with_last(inputs.query.sizes(), inputs.key.size(-2));
}

double scale_of(const AttentionOptions& options, int64_t dim) {
  return options.scale.value_or(1 / std::sqrt(static_cast<double>(dim)));
}

/// The width of the padded batch, if the segments are the current `PackedSamples`; else 0.
int64_t padded_length(const AttentionOptions& options, int64_t queries) {
  const PackedSamples* packed = PackedSamples::current();
  const bool are_samples = packed != nullptr && options.segment_offsets.defined() &&
                           options.segment_offsets.is_same(packed->offsets()) && queries == packed->tokens();
  return are_samples ? packed->width() : 0;
}

/// The three have one dtype and one batch.
kernels::AttentionInputs checked_inputs(const Op& op, const Tensor& query, const Tensor& key,
                                        const Tensor& value, const AttentionOptions& options) {
  op.check(options.dropout_p >= 0 && options.dropout_p <= 1, "dropout_p must lie between 0 and 1, but is {}",
           options.dropout_p);
  const int64_t keys = key.size(-2);
  const int64_t queries = query.size(-2);
  check_sequences(op, options, with_last(query.sizes(), keys), query.device());
  // Sums of an offset and a window must not overflow.
  constexpr int64_t kFar = int64_t{1} << 60;
  const int64_t offset = std::clamp(options.causal_offset, -kFar, kFar);
  const int64_t farthest = std::max(queries - 1 + offset, options.is_causal ? 0 : keys - 1 - offset);
  const int64_t window = options.window > farthest ? 0 : options.window;
  // Later writes to the caller's lengths must not change what backward sees.
  const auto own_copy = [](const Tensor& list) { return list.defined() ? list.contiguous().clone() : list; };
  return {.query = query,
          .key = key,
          .value = value,
          .bias = as_bias(op, options.attn_mask, with_last(query.sizes(), keys), query.dtype()),
          .scale = scale_of(options, query.size(-1)),
          .causal = options.is_causal && options.causal_offset < keys - 1,
          .causal_offset = window > 0 ? offset : std::clamp(offset, -queries, keys),
          .dropout_p = options.dropout_p,
          .window = window,
          .query_lengths = own_copy(options.query_lengths),
          .key_lengths = own_copy(options.key_lengths),
          .segment_offsets = own_copy(options.segment_offsets),
          .max_segment_length = options.max_segment_length,
          .padded_length = padded_length(options, queries),
          .deterministic = cuda::is_deterministic(),
          .cudnn_dropout = cuda::allows_cudnn_dropout()};
}

/// Readies a result for a kernel, which may skip the padding.
Tensor with_padding_set(Tensor result, const kernels::AttentionInputs& inputs, double value = 0) {
  if (inputs.have_padding() && inputs.padded_length == 0) kernels::fill(result, value);
  return result;
}

/// Runs the forward kernel, and makes `inputs` what it was given. Returns the log-sum-exp.
Tensor run_kernel(const Op& op, const Tensor& out, kernels::AttentionInputs& inputs, const Dims& weights) {
  if (inputs.bias.defined()) {
    const Tensor rows = inputs.bias.detach().expand(op.broadcast(inputs.bias.sizes(), weights.back()));
    inputs.bias = with_four_dimensions(with_unit_stride(rows).expand(weights));
  }
  if (inputs.dropout_p > 0) {
    const int64_t padded = inputs.padded_length;
    const Dims drawn =
        padded == 0 ? weights : Dims{inputs.segment_offsets.numel() - 1, weights[1], padded, padded};
    inputs.stream = RandomStream::next(alias(inputs.query, drawn, Dims::filled(drawn.size(), 0), 0));
  }
  Tensor log_sum_exp = empty(out.sizes().slice(0, 3), {kernels::compute_dtype(out.dtype()), out.device()});
  kernels::attention(with_padding_set(out, inputs), with_padding_set(log_sum_exp, inputs, kHidden), inputs);
  return log_sum_exp;
}

Tensor attend_in_tiles(Op& op, kernels::AttentionInputs inputs) {
  const Dims weights = weight_sizes(inputs);
  const Tensor query = with_four_dimensions(inputs.query);
  const Tensor key = with_four_dimensions(inputs.key);
  const Tensor value = with_four_dimensions(inputs.value);
  inputs.query = with_unit_stride(query.detach());
  inputs.key = with_unit_stride(key.detach());
  inputs.value = with_unit_stride(value.detach());
  const Tensor out = empty_in_order_of(inputs.query, with_last(query.sizes(), value.size(-1)));
  const Tensor log_sum_exp = run_kernel(op, out, inputs, weights);

  if (needs_grad(query, key, value)) {
    Node& recorded =
        op.record(out, {query, key, value},
                  [saved = SavedInputs(op, inputs), saved_out = op.save(out),
                   saved_sums = op.save(log_sum_exp)](const Tensor& grad, const Node& node) {
                    kernels::AttentionInputs used = saved.get();
                    if (is_grad_enabled()) {
                      used.query = node.input(0, used.query);
                      used.key = node.input(1, used.key);
                      used.value = node.input(2, used.value);
                      return autograd::backward_through(node, {used.query, used.key, used.value},
                                                        {attend_again(used)}, {grad});
                    }
                    const auto gradient = [&](const Tensor& x) {
                      return with_padding_set(empty_in_order_of(x, x.sizes()), used);
                    };
                    Gradients grads{gradient(used.query), gradient(used.key), gradient(used.value)};
                    kernels::attention_backward(grads[0], grads[1], grads[2], with_unit_stride(grad),
                                                saved_out.get(), saved_sums.get(), used);
                    return grads;
                  });
    offer_second_derivative(recorded, inputs);
  }
  return weights.size() == 4 ? out : out.reshape(with_last(weights, value.size(-1)));
}

/// One of the equal parts of a contiguous [batch, time, parts * heads * dim], as [batch, heads, time, dim].
Tensor heads_in(const Tensor& packed, int64_t heads, int64_t dim, int64_t part = 0) {
  const int64_t width = packed.size(2);
  return alias(packed, {packed.size(0), heads, packed.size(1), dim}, {packed.size(1) * width, dim, width, 1},
               packed.storage_offset() + part * heads * dim);
}

/// The query, the key and the value, differentiably.
std::vector<Tensor> unpacked_heads(const Tensor& packed, int64_t heads) {
  const int64_t dim = packed.size(2) / 3 / heads;
  std::vector<Tensor> parts = packed.chunk(3, -1);
  for (Tensor& part : parts) part = part.reshape({part.size(0), part.size(1), heads, dim}).transpose(1, 2);
  return parts;
}

Tensor decompose_packed(const Tensor& packed, int64_t heads, const AttentionOptions& options) {
  const std::vector<Tensor> parts = unpacked_heads(packed, heads);
  return scaled_dot_product_attention(parts[0], parts[1], parts[2], options).transpose(1, 2).flatten(2);
}

Gradients recorded_packed_gradient(const Node& node, kernels::AttentionInputs used, const Tensor& grad) {
  const Dims& sizes = node.edges()[0].sizes;
  // The query begins where the whole tensor does.
  const Tensor packed =
      node.input(0, alias(used.query, sizes, dense_strides(sizes), used.query.storage_offset()));
  const std::vector<Tensor> parts = unpacked_heads(packed, used.query.size(1));
  used.query = parts[0];
  used.key = parts[1];
  used.value = parts[2];
  return autograd::backward_through(node, {packed}, {attend_again(used).transpose(1, 2).flatten(2)}, {grad});
}

bool fits_packed(const Tensor& packed, int64_t /*heads*/, const AttentionOptions& options) {
  return packed.numel() > 0 && !needs_grad(options.attn_mask);
}

Tensor attend_packed(const Tensor& packed, int64_t heads, const AttentionOptions& options) {
  const int64_t dim = packed.size(2) / 3 / heads;
  Op op("packed_attention", {packed, options.attn_mask});
  const Tensor all = packed.detach().to(product_dtype(op, packed, packed)).contiguous();
  kernels::AttentionInputs inputs = checked_inputs(
      op, heads_in(all, heads, dim, 0), heads_in(all, heads, dim, 1), heads_in(all, heads, dim, 2), options);
  Tensor out = empty(with_last(all.sizes(), heads * dim), all.options());
  const Tensor log_sum_exp = run_kernel(op, heads_in(out, heads, dim), inputs, weight_sizes(inputs));

  if (needs_grad(packed)) {
    Node& recorded = op.record(
        out, {packed},
        [heads, dim, saved = SavedInputs(op, inputs), saved_out = op.save(out),
         saved_sums = op.save(log_sum_exp)](const Tensor& grad, const Node& node) {
          const kernels::AttentionInputs used = saved.get();
          if (is_grad_enabled()) return recorded_packed_gradient(node, used, grad);
          const Tensor grads = with_padding_set(empty(node.edges()[0].sizes, grad.options()), used);
          kernels::attention_backward(heads_in(grads, heads, dim, 0), heads_in(grads, heads, dim, 1),
                                      heads_in(grads, heads, dim, 2), heads_in(grad.contiguous(), heads, dim),
                                      heads_in(saved_out.get(), heads, dim), saved_sums.get(), used);
          return Gradients{grads};
        });
    offer_second_derivative(recorded, inputs);
  }
  return out;
}

Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  const int64_t dim = query.defined() && query.dim() > 0 ? query.size(-1) : 1;
  Op op("scaled_dot_product_attention", {query, key, value, options.attn_mask},
        {{"dropout_p", Scalar(options.dropout_p)},
         {"is_causal", Scalar(options.is_causal)},
         {"causal_offset", Scalar(options.causal_offset)},
         {"scale", Scalar(scale_of(options, dim))}});
  check_operands(op, query, key, value);
  const DType dtype = product_dtype(op, query, key);
  op.check(product_dtype(op, query, value) == dtype, "the key is {}, but the value is {}", key.dtype(),
           value.dtype());

  const Dims batch = op.broadcast(op.broadcast(batch_sizes(query), batch_sizes(key)), batch_sizes(value));
  kernels::AttentionInputs inputs =
      checked_inputs(op, broadcast_batch(query.to(dtype), batch), broadcast_batch(key.to(dtype), batch),
                     broadcast_batch(value.to(dtype), batch), options);
  const bool fits_kernels =
      weight_sizes(inputs).product() > 0 && value.size(-1) > 0 && !needs_grad(inputs.bias);
  return op.done(fits_kernels ? attend_in_tiles(op, std::move(inputs)) : attend_by_products(inputs));
}

/// Observers and the plain products know no sequences, only masks.
Tensor decompose_sequences(const Tensor& query, const Tensor& key, const Tensor& value,
                           const AttentionOptions& options) {
  AttentionOptions masked = options;
  if (has_positions(query) && has_positions(key))
    masked.attn_mask = mask_of_sequences(options, query.size(-2), key.size(-2), query.device());
  return attend(query, key, value, masked);
}

bool has_fixed_mask(const Tensor& /*query*/, const Tensor& /*key*/, const Tensor& /*value*/,
                    const AttentionOptions& options) {
  return !needs_grad(options.attn_mask);
}

}  // namespace

Tensor packed_attention(const Tensor& packed, int64_t heads, const AttentionOptions& options) {
  if (auto later = fusion::defer("packed_attention", packed_attention, packed, heads, options))
    return *std::move(later);
  RAMET_CHECK(packed.dim() == 3 && heads > 0 && packed.size(2) > 0 && packed.size(2) % (3 * heads) == 0,
              "packed_attention: expected [batch, time, a multiple of 3 * {} heads], got {}", heads,
              packed.sizes());
  return FusedOp{decompose_packed, attend_packed, fits_packed}(packed, heads, options);
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  if (auto later = fusion::defer("scaled_dot_product_attention", scaled_dot_product_attention, query, key,
                                 value, options))
    return *std::move(later);
  return FusedOp{decompose_sequences, attend, has_fixed_mask}(query, key, value, options);
}

}  // namespace ramet
