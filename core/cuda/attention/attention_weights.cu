#include <ramet/core/cuda/attention/attention_weights.h>
#include <ramet/core/kernels/attention_layout.h>
#include <ramet/core/visit_dtype.h>

#include <limits>
#include <ramet/core/cuda/combine.cuh>

namespace ramet::cuda {
namespace {

using kernels::convert;

template <class Real>
constexpr Real kNever = -std::numeric_limits<Real>::infinity();

/// One query's row of a tile.
template <class Real>
struct Row {
  int64_t start;     // In the tile's matrices.
  int64_t position;  // In `log_sum_exp`.
  int64_t first_draw;
  kernels::KeyRange visible;
  const Real* bias;
};

template <class Real>
struct Rows {
  AttentionTile tile;
  int64_t count, distance;
  kernels::AttentionLayout layout;
  const Real* bias;
  int64_t bias_batch_stride, bias_head_stride, bias_query_stride;
  Real scale;
  RandomStream stream;
  uint64_t drop_threshold;
  Real kept_factor;

  __device__ Row<Real> at(int64_t index) const {
    const int64_t query = tile.first_query + index % tile.queries;
    const int64_t matrix = index / tile.queries;
    const int64_t batch = matrix / layout.heads;
    const int64_t head = matrix % layout.heads;
    const kernels::Sequence own = layout.sequence_of(batch, query);
    const int64_t bias_offset =
        batch * bias_batch_stride + head * bias_head_stride + query * bias_query_stride;
    return {index * distance, matrix * layout.all_queries + query, layout.first_draw(own, head, query),
            layout.keys_of(own, query), bias != nullptr ? bias + bias_offset : nullptr};
  }

  __device__ Real score(const Row<Real>& row, int64_t key, Real product) const {
    if (!row.visible.holds(key)) return kNever<Real>;
    return scale * product + (row.bias != nullptr ? row.bias[key] : Real(0));
  }

  __device__ Real dropout_factor(const Row<Real>& row, int64_t key) const {
    if (drop_threshold == 0) return kept_factor;
    const uint64_t element = stream.offset + row.first_draw + key;
    return philox(stream.current_key(), element / 4).words[element % 4] >= drop_threshold ? kept_factor
                                                                                          : Real(0);
  }

  /// Calls `body(row)` in all threads of a warp for each of the warp's rows.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    for_each_item(count * kWarpSize, [&](int64_t item) { body(at(item / kWarpSize)); });
  }

  /// Calls `body(key, offset)` for this thread's share of a row. It is the same share every time.
  template <class Body>
  __device__ void for_each_key(const Row<Real>& row, const Body& body) const {
    for (int64_t i = threadIdx.x % kWarpSize; i < tile.keys; i += kWarpSize)
      body(tile.first_key + i, row.start + i);
  }
};

template <class Real>
__device__ Real sum_of_warp(Real value) {
  return combined_over(kWarpSize, value, [](Real a, Real b) { return a + b; });
}

/// exp(score - reference), or zero in a row that sees no key.
template <class Real>
__device__ Real relative_weight(Real score, Real reference) {
  return reference == kNever<Real> ? Real(0) : std::exp(score - reference);
}

template <class T, class Real>
__global__ void weigh(Rows<Real> rows, T* weights, Real* log_sum_exp, Real* scores) {
  rows.for_each([&](const Row<Real>& row) {
    Real largest = kNever<Real>;
    rows.for_each_key(row, [&](int64_t key, int64_t at) {
      scores[at] = rows.score(row, key, scores[at]);
      largest = functors::larger(largest, scores[at]);
    });
    largest = combined_over(kWarpSize, largest, [](Real a, Real b) { return functors::larger(a, b); });

    Real total = 0;
    rows.for_each_key(row,
                      [&](int64_t /*key*/, int64_t at) { total += relative_weight(scores[at], largest); });
    total = sum_of_warp(total);
    if (threadIdx.x % kWarpSize == 0) log_sum_exp[row.position] = largest + std::log(total);

    const Real share = total == 0 ? Real(0) : 1 / total;
    rows.for_each_key(row, [&](int64_t key, int64_t at) {
      weights[at] = convert<T>(relative_weight(scores[at], largest) * share * rows.dropout_factor(row, key));
    });
  });
}

template <class T, class Real>
__global__ void weigh_backward(Rows<Real> rows, T* weights, T* grad_scores, Real* scores, Real* grad_weights,
                               const Real* log_sum_exp) {
  rows.for_each([&](const Row<Real>& row) {
    const Real reference = log_sum_exp[row.position];
    Real mean_grad = 0;
    rows.for_each_key(row, [&](int64_t key, int64_t at) {
      scores[at] = relative_weight(rows.score(row, key, scores[at]), reference);
      // A hidden key's value may be so large that its product has overflowed.
      if (scores[at] == 0) grad_weights[at] = 0;
      mean_grad += scores[at] * rows.dropout_factor(row, key) * grad_weights[at];
    });
    mean_grad = sum_of_warp(mean_grad);

    rows.for_each_key(row, [&](int64_t key, int64_t at) {
      const Real weight = scores[at];
      const Real factor = rows.dropout_factor(row, key);
      grad_scores[at] = convert<T>(rows.scale * weight * (factor * grad_weights[at] - mean_grad));
      weights[at] = convert<T>(weight * factor);
    });
  });
}

template <class Real>
Rows<Real> rows_of(Queue& queue, const Tensor& scores, const kernels::AttentionInputs& inputs,
                   const AttentionTile& tile) {
  const auto bias_stride = [&](int64_t dim) { return inputs.bias.defined() ? inputs.bias.stride(dim) : 0; };
  return {.tile = tile,
          .count = scores.numel() / tile.keys,
          .distance = scores.stride(-2),
          .layout = {inputs, [&](const Tensor& list) { return queue.use<const int64_t>(list); }},
          .bias = queue.use<Real>(inputs.bias),
          .bias_batch_stride = bias_stride(0),
          .bias_head_stride = bias_stride(1),
          .bias_query_stride = bias_stride(2),
          .scale = static_cast<Real>(inputs.scale),
          .stream = inputs.stream,
          .drop_threshold = kernels::drop_threshold(inputs.dropout_p),
          .kept_factor = static_cast<Real>(inputs.dropout_p < 1 ? 1 / (1 - inputs.dropout_p) : 0)};
}

}  // namespace

void weigh_tile(const Tensor& weights, const Tensor& log_sum_exp, const Tensor& scores,
                const kernels::AttentionInputs& inputs, const AttentionTile& tile) {
  Queue& queue = Queue::of(scores.device());
  visit_floating(weights.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    const Rows<Real> rows = rows_of<Real>(queue, scores, inputs, tile);
    launch(queue, weigh<T, Real>, {blocks_for(queue, rows.count * kWarpSize)}, rows, queue.use<T>(weights),
           queue.use<Real>(log_sum_exp), queue.use<Real>(scores));
  });
}

void weigh_tile_backward(const Tensor& weights, const Tensor& grad_scores, const Tensor& scores,
                         const Tensor& grad_weights, const Tensor& log_sum_exp,
                         const kernels::AttentionInputs& inputs, const AttentionTile& tile) {
  Queue& queue = Queue::of(scores.device());
  visit_floating(weights.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    const Rows<Real> rows = rows_of<Real>(queue, scores, inputs, tile);
    launch(queue, weigh_backward<T, Real>, {blocks_for(queue, rows.count * kWarpSize)}, rows,
           queue.use<T>(weights), queue.use<T>(grad_scores), queue.use<Real>(scores),
           queue.use<Real>(grad_weights), queue.use<const Real>(log_sum_exp));
  });
}

}  // namespace ramet::cuda
