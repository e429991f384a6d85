#include <ramet/core/cuda/dnn/attention_graph.h>

#include <bit>
#include <limits>

namespace ramet::cuda::dnn {
namespace {

/// Before this version, cuDNN's engines want a finite number for a hidden score, and the padding hidden twice
/// in backward.
constexpr size_t kFirstWithInfiniteMasks = 91000;

/// What forward and backward share: their first arguments, the scores, the masks and the dropout.
class AttentionGraph : public Graph {
 public:
  AttentionGraph(const AttentionProblem& problem, const Shape& v_shape)
      : settings_(problem.settings),
        q(argument(settings_.dtype, problem.q)),
        k_transposed(argument(settings_.dtype, problem.k.transposed())),
        v(argument(settings_.dtype, v_shape)),
        out(argument(settings_.dtype, problem.out)),
        log_totals(
            argument(kFloat32, Shape::row_major({q.shape.sizes[0], q.shape.sizes[1], q.shape.sizes[2], 1}))),
        scale(constant(std::bit_cast<float>(settings_.scale_bits))) {
    if (settings_.has_lengths) {
      queries = argument(kInt32, Shape::row_major({q.shape.sizes[0], 1, 1, 1}));
      keys = argument(kInt32, queries->shape);
    }
    if (settings_.dropout_p > 0) {
      const Value seed = argument(kInt64, Shape::row_major({1, 1, 1, 1}));
      const Value offset = argument(kInt64, seed.shape);
      Extents sizes = q.shape.sizes;
      sizes[3] = problem.k.sizes[2];
      kept = bernoulli(1 - settings_.dropout_p, sizes, seed, offset);
      kept_factor = constant(static_cast<float>(1 / (1 - settings_.dropout_p)));
    }
  }

  Value multiply(const Value& x, const Value& factor) { return pointwise(CUDNN_POINTWISE_MUL, x, {factor}); }

  /// The products of a row for each query with a column for each key.
  Value all_pairs(const Value& rows, const Value& columns) {
    return matmul(rows, columns, {}, {.rows = queries, .columns = keys});
  }
  Value sum_over_keys(const Value& weights, const Value& rows, const Value& result) {
    return matmul(weights, rows, result, {.rows = queries, .depth = keys});
  }
  /// result = transpose(weights) @ rows, summed over the query heads that share a head of `result`.
  void sum_over_queries(const Value& weights, const Value& rows, const Value& result) {
    const Value transposed = transpose(weights, settings_.dtype);
    Extents sizes = result.shape.sizes;
    sizes[1] = rows.shape.sizes[1];
    const bool grouped = sizes != result.shape.sizes;
    const Value by_head =
        matmul(transposed, rows, grouped ? temporary(settings_.dtype, Shape::row_major(sizes)) : result,
               {.rows = keys, .depth = queries});
    if (grouped) reduce(CUDNN_REDUCE_TENSOR_ADD, by_head, result);
  }

  Value hide_padding(const Value& scores) {
    if (!queries || !keys) return scores;
    const Value row = index_along(kRows, scores, kInt32);
    const Value column = index_along(kColumns, scores, kInt32);
    const Value is_query = pointwise_in(kBool, CUDNN_POINTWISE_CMP_LT, row, *queries);
    const Value is_key = pointwise_in(kBool, CUDNN_POINTWISE_CMP_LT, column, *keys);
    return keep_only(pointwise_in(kBool, CUDNN_POINTWISE_LOGICAL_AND, is_query, is_key), scores);
  }

  Value hide_beyond_band(Value scores) {
    const int64_t window = settings_.window;
    if (settings_.causal || window > 0) {
      Value last = index_along(kRows, scores, kFloat32);
      const Value column = index_along(kColumns, scores, kFloat32);
      if (!settings_.causal && window > 1)
        last = pointwise_in(kInt32, CUDNN_POINTWISE_ADD, last, constant(static_cast<int32_t>(window - 1)));
      scores = keep_only(pointwise_in(kBool, CUDNN_POINTWISE_CMP_GE, last, column), scores);
    }
    if (window == 0) return scores;
    const Value row = index_along(kRows, scores, kFloat32);
    const Value column = index_along(kColumns, scores, kFloat32);
    const Value out_of_sight = pointwise(CUDNN_POINTWISE_ADD, column, {constant(static_cast<float>(window))});
    return keep_only(pointwise_in(kBool, CUDNN_POINTWISE_CMP_GT, out_of_sight, row), scores);
  }

 private:
  static constexpr int64_t kRows = 2;
  static constexpr int64_t kColumns = 3;

  Value keep_only(const Value& visible, const Value& scores) {
    using Limits = std::numeric_limits<float>;
    const Value never =
        constant(cudnnGetVersion() < kFirstWithInfiniteMasks ? Limits::lowest() : -Limits::infinity());
    return pointwise(CUDNN_POINTWISE_BINARY_SELECT, scores, {never, visible});
  }

  AttentionSettings settings_;

 public:
  const Value q, k_transposed, v, out, log_totals, scale;
  std::optional<Value> queries, keys;
  std::optional<Value> kept, kept_factor;
};

/// For a deterministic backward on Blackwell, the heuristics offer only Ampere's kernels, which are several
/// times slower, and nothing at all for a head size of 256. These are the settings of Blackwell's own.
std::optional<EngineChoice> better_than_suggested(const AttentionGradientProblem& problem) {
  if (!problem.deterministic || problem.architecture / 10 != 10) return std::nullopt;
  EngineChoice choice{problem.architecture > 103 ? 17 : 5,
                      {{CUDNN_KNOB_TYPE_STAGES, problem.forward.q.sizes[3] == 256 ? 3 : 2}}};
  if (cudnnGetVersion() < 92300) {
    choice.knobs.emplace_back(CUDNN_KNOB_TYPE_KERNEL_CFG, 31);
  } else {
    choice.knobs.insert(choice.knobs.end(), {{CUDNN_KNOB_TYPE_KERNEL_CFG, 2},
                                             {CUDNN_KNOB_TYPE_TILE_M, 3},
                                             {CUDNN_KNOB_TYPE_TILE_N, 2},
                                             {CUDNN_KNOB_TYPE_TILE_CGA_M, 0},
                                             {CUDNN_KNOB_TYPE_STREAM_K, 0}});
  }
  return choice;
}

}  // namespace

Request request_for(const AttentionProblem& problem) {
  AttentionGraph graph(problem, problem.v);
  const Value scores = graph.hide_beyond_band(
      graph.hide_padding(graph.multiply(graph.all_pairs(graph.q, graph.k_transposed), graph.scale)));
  const Value largest = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, scores);
  const Value powers =
      graph.pointwise(CUDNN_POINTWISE_EXP, graph.pointwise(CUDNN_POINTWISE_SUB, scores, {largest}));
  const Value totals = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, powers);
  graph.pointwise(CUDNN_POINTWISE_ADD, largest, {graph.pointwise(CUDNN_POINTWISE_LOG, totals)},
                  graph.log_totals);
  const Value weights = graph.temporary(problem.settings.dtype, powers.shape);
  if (graph.kept && graph.kept_factor) {
    const Value dropped = graph.multiply(graph.pointwise(CUDNN_POINTWISE_DIV, powers, {totals}), *graph.kept);
    graph.pointwise(CUDNN_POINTWISE_MUL, dropped, {*graph.kept_factor}, weights);
  } else {
    graph.pointwise(CUDNN_POINTWISE_DIV, powers, {totals}, weights);
  }
  graph.sum_over_keys(weights, graph.v, graph.out);
  return {.graph = std::move(graph), .tensor_cores = true, .deterministic = true};
}

Request request_for(const AttentionGradientProblem& problem) {
  const AttentionProblem& forward = problem.forward;
  const DType dtype = forward.settings.dtype;
  AttentionGraph graph(forward, forward.v.transposed());
  const Value grad_out = graph.argument(dtype, problem.grad_out);
  const Value grad_q = graph.argument(dtype, problem.grad_q);
  const Value grad_k = graph.argument(dtype, problem.grad_k);
  const Value grad_v = graph.argument(dtype, problem.grad_v);
  const auto times = [&](const Value& x, const std::optional<Value>& factor) {
    return factor ? graph.multiply(x, *factor) : x;
  };

  // The pattern has a factor for dropout here, even without any.
  const Value dots = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, graph.multiply(grad_out, graph.out));
  const Value share_kept = graph.constant(static_cast<float>(1 - forward.settings.dropout_p));
  const Value mean_grads =
      graph.pointwise(CUDNN_POINTWISE_MUL, dots, {share_kept}, graph.scratch(dots.shape.sizes));

  const Value scores = graph.multiply(graph.all_pairs(graph.q, graph.k_transposed), graph.scale);
  Value log_weights = graph.hide_padding(graph.pointwise(CUDNN_POINTWISE_SUB, scores, {graph.log_totals}));
  if (cudnnGetVersion() < kFirstWithInfiniteMasks) log_weights = graph.hide_padding(log_weights);
  const Value weights = graph.pointwise(CUDNN_POINTWISE_EXP, graph.hide_beyond_band(log_weights));
  graph.sum_over_queries(times(times(weights, graph.kept), graph.kept_factor), grad_out, grad_v);

  const Value grad_weights = times(graph.all_pairs(grad_out, graph.v), graph.kept);
  const Value centred = graph.pointwise(CUDNN_POINTWISE_SUB, grad_weights, {mean_grads});
  const Value grad_scores =
      graph.multiply(times(graph.multiply(centred, weights), graph.kept_factor), graph.scale);
  graph.sum_over_queries(grad_scores, graph.q, grad_k);

  // Given memory for a float32 sum, an engine adds to it atomically, and no numerical note says so. Without,
  // it stores the scores' gradient in its workspace.
  const Value k = graph.transpose(graph.k_transposed, dtype);
  if (problem.deterministic) {
    graph.sum_over_keys(grad_scores, k, grad_q);
  } else {
    const Value sum = graph.sum_over_keys(grad_scores, k, graph.scratch(forward.q.sizes));
    graph.pointwise(CUDNN_POINTWISE_IDENTITY, sum, {}, grad_q);
  }
  return {.graph = std::move(graph),
          .tensor_cores = true,
          .deterministic = problem.deterministic,
          .first_choice = better_than_suggested(problem)};
}

}  // namespace ramet::cuda::dnn
